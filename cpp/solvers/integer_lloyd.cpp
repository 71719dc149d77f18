#include "solvers/integer_lloyd.hpp"

#include "solvers/momentum.hpp"

namespace fastkm {
namespace {

// These values affect the result.
constexpr size_t min_pruned_rows = 2048;
/// A center is compared with all tiles again after it has moved by this fraction of the root mean
/// square distance of its rows.
constexpr double max_anchor_distance = 0.3;
/// The margin of the candidates, relative to the cost, in one column. A move in a random direction
/// changes a cost in inverse proportion to the square root of the number of columns.
constexpr double candidate_margin = 0.8;
/// The gain of an iteration grows until the momentum has built up.
constexpr size_t min_final_iterations = 3;

}  // namespace

IntegerLloyd::IntegerLloyd(IntegerRows rows, size_t n_clusters, const Context& context)
    : SearchSpace(get_objective(Distance::euclidean), 1),
      rows_(std::move(rows)),
      n_clusters_(n_clusters),
      context_(context),
      labels_(rows_.n_tiles() * integer_tile_rows),
      scores_(labels_.size()),
      summed_labels_(labels_.size(), unassigned) {
    const size_t capacity = 2 * n_clusters;
    const size_t stride = pad_to_lanes(rows_.n_columns());
    const size_t size = capacity * stride;
    center_words_ = Buffer<Word>((3 * size) + capacity, 0);
    Word* words = center_words_.data();
    centers_ = {words, words + size, words + (2 * size), words + (3 * size), 0, stride};
    const size_t record_size = IntegerSumsView::header_size + rows_.mask_offset() + stride;
    records_ = Buffer<double>((1 + capacity) * record_size, 0.0);
    sums_ = {&records_[record_size], record_size, summed_labels_.data()};
}

double IntegerLloyd::sum_tile_costs(size_t tile) const {
    const size_t first = tile * integer_tile_rows;
    const size_t end = std::min(first + integer_tile_rows, rows_.count());
    if (!rows_.has_weights()) {
        std::uint64_t sum = 0;
        for (size_t row = first; row < end; ++row) sum += static_cast<std::uint32_t>(get_cost(row));
        return static_cast<double>(static_cast<std::int64_t>(sum));
    }
    double sum = 0;
    for (size_t row = first; row < end; ++row) sum += rows_.weight(row) * get_cost(row);
    return sum;
}

double IntegerLloyd::sum_costs() const {
    double sum = 0;
    for (size_t tile = 0; tile < rows_.n_tiles(); ++tile) sum += sum_tile_costs(tile);
    return sum;
}

size_t IntegerLloyd::draw_row(const std::vector<double>& cumulative_costs, Random& random) const {
    // With one random number, a row of integer weight is drawn exactly as its copies would be.
    const double target = random.uniform() * cumulative_costs.back();
    const auto found =
        std::upper_bound(cumulative_costs.begin(), cumulative_costs.end() - 1, target);
    const auto tile = static_cast<size_t>(found - cumulative_costs.begin());
    size_t row = tile * integer_tile_rows;
    const size_t last = std::min(row + integer_tile_rows, rows_.count()) - 1;
    double remaining = target - (tile > 0 ? cumulative_costs[tile - 1] : 0);
    while (row < last && (remaining -= rows_.weight(row) * get_cost(row)) >= 0) ++row;
    return row;
}

// One pass over the rows serves many centers. Rejection corrects the probabilities for the centers
// that were added since that pass.
std::optional<Centers> IntegerLloyd::select_initial_centers(Random& random) {
    Centers centers(n_clusters_, rows_.n_columns());
    std::vector<double> cumulative_costs(rows_.n_tiles());
    std::vector<double> distances(n_clusters_);
    // With a cost of 1 for every row, the first center is drawn by weight.
    for (size_t row = 0; row < rows_.count(); ++row) scores_[row] = 1 - rows_.squared_norm(row);
    for (size_t count = 0; count < n_clusters_;) {
        double total = 0;
        for (size_t tile = 0; tile < rows_.n_tiles(); ++tile)
            cumulative_costs[tile] = total += sum_tile_costs(tile);
        if (total == 0) return std::nullopt;
        const size_t first = count;
        for (size_t i = 0; i < std::max<size_t>(first, 1) && count < n_clusters_; ++i) {
            const size_t row = draw_row(cumulative_costs, random);
            rows_.copy_row(row, /*fills_missing=*/true, centers[count]);
            context_.kernels.compute_squared_distances(centers.rows(first, count - first),
                                                       centers[count], 0, nullptr, 1,
                                                       distances.data());
            const double min_distance = random.uniform() * get_cost(row);
            if (std::all_of(distances.data(), distances.data() + (count - first),
                            [&](double distance) { return distance > min_distance; }))
                count += 1;
        }
        set_centers(centers, first, count);
        assign_all(first);
    }
    is_seeded_ = true;
    return centers;
}

void IntegerLloyd::set_centers(const Centers& centers, size_t first, size_t count) {
    centers_.count = count;
    context_.kernels.set_integer_centers(centers[0], first, rows_.n_columns(), centers_);
}

void IntegerLloyd::assign_all(size_t first_center) {
    const IntegerRowsView rows = rows_.view();
    for_each_tile_range(rows_.n_tiles(), context_.team, [&](size_t begin, size_t end) {
        context_.kernels.assign_integer_tiles(rows, begin, end, centers_, first_center,
                                              {labels_.data(), scores_.data()});
    });
}

/// Sorting gives the rows of a tile similar candidates. The first candidates are their labels.
void IntegerLloyd::initialize_candidates() {
    rows_.sort_by_label(labels_.data(), centers_.count);
    const size_t stride = ceil_div(2 * n_clusters_, mask_word_bits);
    candidate_masks_ = Buffer<std::uint64_t>(rows_.n_tiles() * stride, 0);
    for (size_t row = 0; row < rows_.count(); ++row) {
        const auto label = static_cast<size_t>(labels_[row]);
        candidate_masks_[(row / integer_tile_rows * stride) + (label / mask_word_bits)] |=
            1ULL << (label % mask_word_bits);
    }
    limits_ = Buffer<Word>(labels_.size());
    anchors_.resize(2 * n_clusters_ * centers_.stride);
}

void IntegerLloyd::assign_candidates() {
    const size_t n_columns = rows_.n_columns();
    const auto is_near_anchor = [&](size_t center) {
        const Word* values = centers_.values + (center * centers_.stride);
        const Word* anchor = &anchors_[center * centers_.stride];
        Word distance = 0;
        for (size_t j = 0; j < n_columns; ++j)
            distance += (values[j] - anchor[j]) * (values[j] - anchor[j]);
        const double weight = get_record(center)[IntegerSumsView::weight_index];
        return distance == 0 || distance * weight < max_anchor_distance * max_anchor_distance *
                                                        compute_within(center);
    };
    std::vector<Label> outdated;
    for (size_t center = 0; center < centers_.count; ++center) {
        if (center >= n_anchors_ || !is_near_anchor(center))
            outdated.push_back(static_cast<Label>(center));
    }
    // Renewing the limits too then costs little more, and shortens the lists.
    const bool resets_limits = n_anchors_ == 0 || 2 * outdated.size() > centers_.count;
    if (resets_limits) {
        outdated.clear();
        std::copy_n(centers_.values, centers_.count * centers_.stride, anchors_.begin());
    }
    std::array<std::uint64_t, max_integer_centers / mask_word_bits> is_current{};
    const auto toggle = [&](size_t center) {
        is_current[center / mask_word_bits] ^= 1ULL << (center % mask_word_bits);
    };
    for (size_t center = 0; center < centers_.count; ++center) toggle(center);
    for (const Label label : outdated) {
        const size_t offset = static_cast<size_t>(label) * centers_.stride;
        std::copy_n(centers_.values + offset, n_columns, &anchors_[offset]);
        toggle(static_cast<size_t>(label));
    }
    n_anchors_ = centers_.count;

    const IntegerRowsView rows = rows_.view();
    const CandidateSetsView sets{
        candidate_masks_.data(),
        candidate_masks_.size() / rows_.n_tiles(),
        limits_.data(),
        is_current.data(),
        outdated.data(),
        outdated.size(),
        resets_limits,
        static_cast<float>(candidate_margin / std::sqrt(static_cast<double>(n_columns)))};
    for_each_tile_range(rows_.n_tiles(), context_.team, [&](size_t begin, size_t end) {
        context_.kernels.assign_among_candidates(rows, begin, end, centers_, sets,
                                                 {labels_.data(), scores_.data()});
    });
}

LabeledSolution IntegerLloyd::solve(Centers centers, const SolverOptions& options) {
    const size_t n_iter = iterate(centers, 1, options.max_iter, options.min_gain);
    LabeledSolution result{make_solution(std::move(centers), n_iter), {}};
    if (!options.ends_with_update)
        std::copy_n(labels_.data(), rows_.count(), result.labels.ensure_size(rows_.count()));
    return result;
}

Centers IntegerLloyd::converge(Centers centers, size_t max_iter, double min_gain) {
    const size_t n_iter = iterate(centers, min_final_iterations, max_iter, min_gain);
    return make_solution(std::move(centers), n_iter).centers;
}

size_t IntegerLloyd::iterate(const Centers& centers, size_t min_iter, size_t max_iter,
                             double min_gain) {
    const bool is_seeded = std::exchange(is_seeded_, false);
    const bool is_first_call = is_seeded || centers_.count == 0;
    const bool is_pruned = n_clusters_ >= min_pruned_clusters && rows_.count() >= min_pruned_rows;
    set_centers(centers, 0, centers.count());
    if (is_first_call && !is_seeded) assign_all(0);
    if (is_first_call && is_pruned) initialize_candidates();
    size_t n_iter = 1;
    for (;; ++n_iter) {
        if (n_iter > 1 || !is_first_call) is_pruned ? assign_candidates() : assign_all(0);
        context_.kernels.move_integer_rows(rows_.view(), labels_.data(), sums_);
        const auto momentum = static_cast<float>(compute_momentum_factor(n_iter));
        const double gain =
            context_.kernels.update_integer_centers(sums_, rows_.view(), momentum, centers_);
        if (n_iter >= max_iter || gain == 0 || (n_iter >= min_iter && gain <= min_gain)) break;
    }
    return n_iter;
}

double IntegerLloyd::compute_within(size_t cluster) const {
    const double* record = get_record(cluster);
    const double* sums = record + IntegerSumsView::header_size;
    const double weight = record[IntegerSumsView::weight_index];
    if (weight == 0) return 0;
    double between = 0;
    if (const size_t mask_offset = rows_.mask_offset(); mask_offset == 0) {
        between = std::inner_product(sums, sums + rows_.n_columns(), sums, 0.0) / weight;
    } else {
        for (size_t j = 0; j < rows_.n_columns(); ++j)
            between += sums[j] * sums[j] / std::max(weight + sums[mask_offset + j], 1.0);
    }
    return std::max(record[IntegerSumsView::squared_norm_index] - between, 0.0);
}

Solution IntegerLloyd::make_solution(Centers centers, size_t n_iter) const {
    const size_t k = centers.count();
    Solution solution{std::move(centers),
                      std::vector<size_t>(k),
                      std::vector<double>(k),
                      std::vector<double>(k),
                      0,
                      0,
                      n_iter,
                      StopReason::tolerance};
    for (size_t c = 0; c < k; ++c) {
        std::copy_n(centers_.means + (c * centers_.stride), rows_.n_columns(), solution.centers[c]);
        solution.sizes[c] = static_cast<size_t>(get_record(c)[IntegerSumsView::count_index]);
        solution.weights[c] = get_record(c)[IntegerSumsView::weight_index];
        solution.inertia += solution.within[c] = compute_within(c);
    }
    return solution;
}

Buffer<double> IntegerLloyd::compute_costs(const LabeledSolution& /*last_fit*/) {
    if (limits_.size() > 0 && n_anchors_ == 0) assign_all(0);  // The sort invalidated the scores.
    Buffer<double> costs(rows_.count());
    for (size_t row = 0; row < costs.size(); ++row) costs[row] = get_cost(row);
    return costs;
}

void IntegerLloyd::copy_rows(const std::vector<size_t>& rows, double* out, size_t stride) const {
    for (size_t i = 0; i < rows.size(); ++i)
        rows_.copy_row(rows[i], /*fills_missing=*/false, out + (i * stride));
}

}  // namespace fastkm
