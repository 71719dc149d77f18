#include "assignment/transport.hpp"

#include <mutex>

#include "data/subset.hpp"

namespace fastkm {
namespace {

// These constants select among tied assignments, so none may depend on the threads or the CPU.
constexpr size_t rows_per_scan = 4096;
constexpr size_t price_sample_ratio = 8;
constexpr size_t min_sample_rows_per_cluster = 4;
constexpr double listed_moves_per_move = 3;
constexpr size_t min_listed_moves = 8;
constexpr double min_listed_fraction = 0.01;
constexpr double max_listed_fraction = 0.5;
/// A departure can be imprecise if the row was far from its center, and a tie can alternate.
constexpr size_t max_departure_rounds = 3;

}  // namespace

TransportSolver::TransportSolver(const DenseMatrix& matrix, Weights weights, const Centers& centers,
                                 const Context& context)
    : matrix_(matrix),
      context_(context),
      n_clusters_(centers.count()),
      hub_(n_clusters_),
      priced_{&centers, weights, 0, std::vector<double>(pad_to_lanes(hub_ + 1))},
      graph_(hub_ + 1),
      scanners_(context.team, [this] { return MoveScanner(matrix_, priced_, context_.kernels); }),
      reader_(matrix, context.kernels),
      all_clusters_(make_label_range(n_clusters_)),
      quotas_(n_clusters_),
      members_(n_clusters_),
      predecessors_(priced_.prices.size()),
      row_costs_(pad_to_lanes(n_clusters_)),
      transposed_centers_(centers.stride() * row_costs_.size(), 0.0) {}

void TransportSolver::solve(const std::vector<RowIndex>& rows, const std::vector<SizeRange>& limits,
                            double scale, Label* labels) {
    labels_ = labels;
    context_.kernels.transpose_rows(priced_.centers->rows(), transposed_centers_.data(),
                                    row_costs_.size());
    const bool has_prices = std::exchange(priced_.scale, scale) == scale;
    if (!has_prices) reset_prices();
    solve_in_stages(rows, limits, has_prices);
    if (are_prices_precise(rows)) return;
    // From 0, no price rises by more than the limits add to the inertia.
    reset_prices();
    assign_by_prices(rows, limits);
    remove_excesses();
}

void TransportSolver::reset_prices() {
    std::fill(priced_.prices.begin(), priced_.prices.end(), 0);
    histories_.assign(n_clusters_, {});
}

void TransportSolver::solve_in_stages(const std::vector<RowIndex>& rows,
                                      const std::vector<SizeRange>& limits, bool has_prices) {
    const auto n_rows = static_cast<double>(rows.size());
    const auto expect_moves = [&](double n_moves) {
        listed_fraction_ = std::clamp(listed_moves_per_move * n_moves / n_rows, min_listed_fraction,
                                      max_listed_fraction);
    };
    // The prices of a sample leave an excess of about this many rows.
    const double sampling_error = std::sqrt(n_rows * static_cast<double>(n_clusters_));
    if (has_prices) assign_by_prices(rows, limits);
    if (has_prices && sum_excesses() > rows.size() / 4) try_zero_prices(rows, limits);
    const auto excess = static_cast<double>(
        has_prices ? sum_excesses() : sum_violations(count_labels(rows), limits));
    // After a pass, the sample must also save the time of a second one.
    const bool uses_sample =
        rows.size() >= price_sample_ratio * min_sample_rows_per_cluster * n_clusters_ &&
        excess > (has_prices ? (3 * sampling_error) + (n_rows / 32) : 2 * sampling_error);
    if (uses_sample) solve_sample(rows, limits);
    if (uses_sample || !has_prices) {
        expect_moves(2 * (uses_sample ? sampling_error : excess));
        assign_by_prices(rows, limits);
    }
    remove_excesses();
    expect_moves(static_cast<double>(n_moved_));
}

// Prices compensate for centers that are far from their rows. After those centers have moved to
// their means, the same prices can be worse than none.
void TransportSolver::try_zero_prices(const std::vector<RowIndex>& rows,
                                      const std::vector<SizeRange>& limits) {
    const size_t excess = sum_excesses();
    const std::vector<double> prices = priced_.prices;
    reset_prices();
    assign_by_prices(rows, limits);
    if (sum_excesses() <= excess) return;
    priced_.prices = prices;
    assign_by_prices(rows, limits);
}

void TransportSolver::solve_sample(const std::vector<RowIndex>& rows,
                                   const std::vector<SizeRange>& limits) {
    const size_t n_rows = rows.size();
    Random random(0, n_rows);
    std::vector<RowIndex> sample;
    for (const size_t i : draw_stratified_sample(n_rows, n_rows / price_sample_ratio, random))
        sample.push_back(rows[i]);
    std::vector<SizeRange> sample_limits(limits);
    for (SizeRange& range : sample_limits) range = range.scale_to_sample(sample.size(), n_rows);
    solve_in_stages(sample, sample_limits, false);
}

void TransportSolver::assign_by_prices(const std::vector<RowIndex>& rows,
                                       const std::vector<SizeRange>& limits) {
    graph_.clear();
    for (std::vector<RowIndex>& members : members_) members = std::vector<RowIndex>();
    excesses_.assign(hub_ + 1, 0);
    std::vector<RowIndex> departed = scan_rows(rows, 0);
    for (size_t round = 1; !departed.empty(); ++round) departed = scan_rows(departed, round);

    // A price is optimal only if it is 0, or if its cluster is at the corresponding limit.
    limits_ = limits;
    excesses_[hub_] = -static_cast<std::ptrdiff_t>(rows.size());
    std::fill(quotas_.begin(), quotas_.end(), 0);
    for (size_t cluster = 0; cluster < n_clusters_; ++cluster) {
        const auto [min, max] = limits[cluster];
        const double price = priced_.prices[cluster];
        const auto size = static_cast<size_t>(excesses_[cluster]);
        const size_t limit = price > 0 ? max : min;
        set_quota(cluster, price == 0 ? std::clamp(size, min, max) : limit);
    }
}

std::vector<size_t> TransportSolver::count_labels(const std::vector<RowIndex>& rows) const {
    std::vector<size_t> counts(n_clusters_);
    for (const RowIndex row : rows) counts[static_cast<size_t>(labels_[row])] += 1;
    return counts;
}

// Too low a threshold causes rescans, so it decreases more slowly than in proportion.
double TransportSolver::ListingHistory::predict_threshold(double expected_fraction) const {
    if (fraction == 0 || threshold <= 0) return HUGE_VAL;
    const double ratio = expected_fraction / fraction;
    return threshold * std::max(ratio, std::sqrt(ratio));
}

std::vector<RowIndex> TransportSolver::scan_rows(const std::vector<RowIndex>& rows, size_t round) {
    struct Scan {
        size_t cluster;
        const RowIndex* rows;
        size_t count;
        ListingHistory result;
        std::vector<RowMove> departures;
    };
    const std::vector<size_t> counts = count_labels(rows);
    std::vector<Scan> scans;
    std::vector<RowIndex*> ends(n_clusters_);
    for (size_t cluster = 0; cluster < n_clusters_; ++cluster) {
        std::vector<RowIndex>& members = members_[cluster];
        const size_t count = counts[cluster];
        members.resize(members.size() + count);
        ends[cluster] = members.data() + (members.size() - count);
        excesses_[cluster] += static_cast<std::ptrdiff_t>(count);
        const size_t n_scans = ceil_div(count, rows_per_scan);
        for (size_t i = 0; i < n_scans; ++i) {
            const size_t first = i * count / n_scans;
            scans.push_back(
                {cluster, ends[cluster] + first, ((i + 1) * count / n_scans) - first, {}, {}});
        }
    }
    for (const RowIndex row : rows) *ends[static_cast<size_t>(labels_[row])]++ = row;

    std::mutex mutex;
    const auto cycles = static_cast<double>(rows.size() * (n_clusters_ + 8)) *
                        static_cast<double>(matrix_.n_columns() + 4) / 8;
    context_.team.limit_threads(cycles).parallel_for(scans.size(), [&](size_t i, size_t thread) {
        Scan& scan = scans[i];
        const auto count = static_cast<double>(scan.count);
        const ListingHistory& history = histories_[scan.cluster];
        // Rows that have just arrived are near a boundary, so more of their moves are listed.
        ListingLimits limits{history.threshold, scan.count + min_listed_moves};
        if (round == 0) {
            limits.n_moves = static_cast<size_t>(listed_fraction_ * count) + min_listed_moves;
            limits.threshold =
                history.predict_threshold(static_cast<double>(limits.n_moves) / count);
        }
        MoveScanner& scanner = scanners_[thread];
        scanner.scan(scan.cluster, scan.rows, scan.count, all_clusters_, limits,
                     round < max_departure_rounds);
        scan.result = {scanner.threshold(), static_cast<double>(scanner.moves().size()) / count};
        scan.departures = scanner.departures();
        const std::scoped_lock lock(mutex);
        for (size_t target = 0; target < n_clusters_; ++target)
            graph_.add_bound(scan.cluster, target, scanner.bounds()[target]);
        for (const RowMove& move : scanner.moves()) graph_.add_move(scan.cluster, move);
    });

    std::vector<RowIndex> departed;
    for (const Scan& scan : scans) {
        if (round == 0) histories_[scan.cluster] = scan.result;
        excesses_[scan.cluster] -= static_cast<std::ptrdiff_t>(scan.departures.size());
        for (const RowMove& move : scan.departures) {
            labels_[move.row] = move.target;
            departed.push_back(move.row);
        }
    }
    return departed;
}

void TransportSolver::set_quota(size_t cluster, size_t quota) {
    const auto change = static_cast<std::ptrdiff_t>(quota - std::exchange(quotas_[cluster], quota));
    excesses_[cluster] -= change;
    excesses_[hub_] += change;
    graph_.set_cost(cluster, hub_, quota < limits_[cluster].max ? 0 : HUGE_VAL);
    graph_.set_cost(hub_, cluster, quota > limits_[cluster].min ? 0 : HUGE_VAL);
}

size_t TransportSolver::sum_excesses() const {
    std::ptrdiff_t sum = 0;
    for (const std::ptrdiff_t excess : excesses_) sum += std::max<std::ptrdiff_t>(excess, 0);
    return static_cast<size_t>(sum);
}

void TransportSolver::remove_excesses() {
    const size_t max_insertions = (2 * matrix_.n_rows()) + (1024 * n_clusters_);
    n_moved_ = 0;
    // Alternating between the sources keeps the prices from overshooting.
    while (sum_excesses() > 0) {
        for (size_t source = 0; source <= hub_; ++source) {
            if (excesses_[source] <= 0) continue;
            do {
                context_.team.monitor().poll();
                find_path(source);
            } while (!confirm_path(true));
            // Tied rows, such as duplicates, follow the same path without another search.
            do {
                augment_path();
            } while (excesses_[source] > 0 && excesses_[path_.front().target] < 0 &&
                     confirm_path(false));
            if (graph_.n_insertions() > max_insertions) graph_.release_lists();
        }
    }
    normalize_prices();
}

void TransportSolver::find_path(size_t source) {
    std::vector<double>& prices = priced_.prices;
    open_prices_ = prices;
    distances_.assign(prices.size(), HUGE_VAL);
    settled_.clear();
    const PathSearch search{open_prices_.data(), distances_.data(), predecessors_.data(),
                            prices.size()};
    size_t node = source;
    double distance = 0;
    while (excesses_[node] >= 0) {
        settled_.emplace_back(node, distance);
        open_prices_[node] = distances_[node] = HUGE_VAL;
        node = context_.kernels.relax_edges(search, graph_.get_costs(node), node, prices[node],
                                            distance);
        while (distances_[node] < HUGE_VAL && correct_distance(node))
            node = static_cast<size_t>(std::min_element(distances_.begin(), distances_.end()) -
                                       distances_.begin());
        distance = distances_[node];
        if (distance == HUGE_VAL) throw std::logic_error("the size limits must be feasible");
    }
    for (const auto& [settled, settled_distance] : settled_)
        prices[settled] += distance - settled_distance;
    for (path_.clear(); node != source; node = path_.back().source) {
        const auto predecessor = static_cast<size_t>(predecessors_[node]);
        path_.push_back({predecessor, node, graph_.get_costs(predecessor)[node]});
    }
}

bool TransportSolver::correct_distance(size_t node) {
    const auto source = static_cast<size_t>(predecessors_[node]);
    if (source == hub_ || node == hub_) return false;
    const double cost = graph_.get_costs(source)[node];
    // For a large cluster, a rescan costs more than a search, so it waits until a path needs it.
    if (graph_.find_cheapest(source, node, labels_) == nullptr &&
        members_[source].size() <= n_clusters_ && graph_.get_costs(source)[node] <= cost)
        rescan_edge(source, node);
    if (graph_.get_costs(source)[node] <= cost) return false;

    const std::vector<double>& prices = priced_.prices;
    distances_[node] = HUGE_VAL;
    for (const auto& [settled, settled_distance] : settled_) {
        const double length = graph_.get_costs(settled)[node] + (prices[node] - prices[settled]);
        const double distance = std::max(length, 0.0) + settled_distance;
        if (distance >= distances_[node]) continue;
        distances_[node] = distance;
        predecessors_[node] = static_cast<double>(settled);
    }
    return true;
}

bool TransportSolver::confirm_path(bool allows_rescans) {
    bool is_confirmed = true;
    for (const auto [source, target, cost] : path_) {
        const bool is_unlisted = source != hub_ && target != hub_ &&
                                 graph_.find_cheapest(source, target, labels_) == nullptr;
        if (is_unlisted && !allows_rescans) return false;
        if (is_unlisted && graph_.get_costs(source)[target] <= cost) rescan_edge(source, target);
        is_confirmed = is_confirmed && graph_.get_costs(source)[target] <= cost;
    }
    return is_confirmed;
}

void TransportSolver::rescan_edge(size_t source, size_t target) {
    std::vector<RowIndex>& members = members_[source];
    const auto has_left = [&](RowIndex row) { return static_cast<size_t>(labels_[row]) != source; };
    members.erase(std::remove_if(members.begin(), members.end(), has_left), members.end());
    // Doubling bounds the number of scans of an edge that moves many rows.
    const size_t n_doublings = std::min<size_t>(graph_.count_replacements(source, target), 6);
    const size_t n_moves = (min_listed_moves + (members.size() / 64)) << n_doublings;
    MoveScanner& scanner = scanners_[0];
    scanner.scan(source, members.data(), members.size(), {static_cast<Label>(target)},
                 {HUGE_VAL, n_moves}, false);
    graph_.replace_moves(source, target, scanner.moves(), scanner.bounds()[target]);
}

// The path is in reverse order, so no move changes the cheapest move of a later edge.
void TransportSolver::augment_path() {
    for (const PathEdge& edge : path_) {
        if (edge.target == hub_) {
            set_quota(edge.source, quotas_[edge.source] + 1);
        } else if (edge.source == hub_) {
            set_quota(edge.target, quotas_[edge.target] - 1);
        } else {
            move_row(graph_.find_cheapest(edge.source, edge.target, labels_)->row, edge.target);
        }
    }
}

void TransportSolver::move_row(RowIndex row, size_t cluster) {
    excesses_[static_cast<size_t>(std::exchange(labels_[row], static_cast<Label>(cluster)))] -= 1;
    excesses_[cluster] += 1;
    members_[cluster].push_back(row);
    if (++n_moved_ % max_block_rows == 0) context_.team.monitor().poll();

    context_.kernels.compute_center_costs(reader_.read(0, &row, 1), transposed_centers_.data(),
                                          row_costs_.size(), priced_.scale, row_costs_.data());
    const double weight = priced_.weights[static_cast<size_t>(row)];
    const double own_cost = row_costs_[cluster];
    const double threshold = priced_.prices[cluster] + histories_[cluster].threshold;
    for (size_t target = 0; target < n_clusters_; ++target) {
        if (target == cluster) continue;
        const double cost = weight * (row_costs_[target] - own_cost);
        if (!graph_.has_list(cluster, target) && cost + priced_.prices[target] >= threshold) {
            graph_.add_bound(cluster, target, cost);
        } else if (cost < graph_.get_bound(cluster, target)) {
            graph_.add_move(cluster, {cost, row, static_cast<Label>(target)});
        }
    }
}

// Rounding must not give a price the sign of a limit that its cluster has not reached.
void TransportSolver::normalize_prices() {
    const double hub_price = std::exchange(priced_.prices[hub_], 0);
    for (size_t cluster = 0; cluster < n_clusters_; ++cluster) {
        double& price = priced_.prices[cluster];
        price -= hub_price;
        if (quotas_[cluster] < limits_[cluster].max) price = std::min(price, 0.0);
        if (quotas_[cluster] > limits_[cluster].min) price = std::max(price, 0.0);
    }
}

// A price can remain from an earlier call, or from a sample, that moved rows over a long distance.
bool TransportSolver::are_prices_precise(const std::vector<RowIndex>& rows) {
    const auto [low, high] = std::minmax_element(priced_.prices.begin(), priced_.prices.end());
    const double min_cost = (*high - *low) * 0x1p-16;
    const Centers& centers = *priced_.centers;
    return std::any_of(rows.begin(), rows.end(), [&](RowIndex row) {
        double cost = 0;
        context_.kernels.compute_squared_distances(reader_.read(0, &row, 1), centers[0],
                                                   centers.stride(), &labels_[row], priced_.scale,
                                                   &cost);
        return cost * priced_.weights[static_cast<size_t>(row)] >= min_cost;
    });
}

}  // namespace fastkm
