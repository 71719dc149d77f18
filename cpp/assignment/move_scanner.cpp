#include "assignment/move_scanner.hpp"

namespace fastkm {
namespace {

/// Four independent minima hide the latency of each.
double find_minimum(const double* values, size_t count) {
    std::array minima{HUGE_VAL, HUGE_VAL, HUGE_VAL, HUGE_VAL};
    size_t first = 0;
    for (; first + minima.size() <= count; first += minima.size()) {
        for (size_t i = 0; i < minima.size(); ++i)
            minima[i] = std::min(minima[i], values[first + i]);
    }
    for (; first < count; ++first) minima[0] = std::min(minima[0], values[first]);
    return std::min({minima[0], minima[1], minima[2], minima[3]});
}

}  // namespace

MoveScanner::MoveScanner(const DenseMatrix& matrix, const PricedCenters& priced,
                         const Kernels& kernels)
    : priced_(priced),
      kernels_(kernels),
      reader_(matrix, kernels),
      values_(pad_to_lanes(matrix.n_columns()) * batch_stride),
      bounds_(priced.centers->count()) {}

void MoveScanner::scan(size_t cluster, const RowIndex* rows, size_t n_rows,
                       const std::vector<Label>& targets, ListingLimits limits,
                       bool allows_departures) {
    set_targets(cluster, targets);
    threshold_ = limits.threshold;
    moves_.clear();
    departures_.clear();
    const size_t block_rows = round_up_to(reader_.matrix().block_rows(), batch_rows);
    for (size_t begin = 0; begin < n_rows; begin += block_rows) {
        const Rows block = reader_.read(0, rows + begin, std::min(block_rows, n_rows - begin));
        for (size_t first = 0; first < block.count; first += batch_rows) {
            const size_t count = std::min(batch_rows, block.count - first);
            indices_ = rows + begin + first;
            select_targets(load_batch(cluster, block, first, count));
            kernels_.compute_move_costs(batch_, selected_forms_.data(), selected_.size(),
                                        costs_.data(), min_costs_.data());
            is_departing_.fill(false);
            if (allows_departures) find_departures(count);
            list_moves(count, limits.n_moves);
        }
    }
}

// With y = x - a and e = b - a, moving row x from center a to b costs |e|^2 - 2 e.y. With the
// origin at a, that has no cancellation at large offsets.
void MoveScanner::set_targets(size_t cluster, const std::vector<Label>& labels) {
    const Centers& centers = *priced_.centers;
    const size_t n_columns = centers.n_columns();
    const double scale = priced_.scale;
    price_ = priced_.prices[cluster];
    forms_.resize(labels.size() * (n_columns + 1));
    costs_.ensure_size(labels.size() * batch_stride);
    min_costs_.ensure_size(labels.size());
    targets_.clear();
    for (const Label label : labels) {
        const auto target = static_cast<size_t>(label);
        bounds_[target] = HUGE_VAL;
        if (target == cluster) continue;
        double* form = &forms_[targets_.size() * (n_columns + 1)];
        double squared_distance = 0;
        for (size_t column = 0; column < n_columns; ++column) {
            const double delta = (centers[target][column] - centers[cluster][column]) * scale;
            form[column] = -2 * delta;
            squared_distance += delta * delta;
        }
        form[n_columns] = squared_distance;
        targets_.push_back(
            {label, priced_.prices[target] - price_, std::sqrt(squared_distance), form});
    }
}

double MoveScanner::load_batch(size_t cluster, const Rows& rows, size_t first, size_t count) {
    const size_t n_padded = pad_to_lanes(count);  // The padding repeats the last row.
    std::array<const void*, batch_rows> pointers;
    min_weight_ = 1;
    for (size_t i = 0; i < n_padded; ++i) {
        const size_t index = std::min(i, count - 1);
        pointers[i] = rows.pointers[first + index];
        weights_[i] = priced_.weights[static_cast<size_t>(indices_[index])];
        min_weight_ = std::min(min_weight_, weights_[i]);
    }
    const size_t row_bytes = rows.n_columns * (rows.is_double ? sizeof(double) : sizeof(float));
    const bool is_wide = row_bytes > 2 * cache_line;
    kernels_.transpose_rows(
        {pointers.data(), n_padded, rows.n_columns, rows.is_double, is_wide && rows.is_scattered},
        values_.data(), batch_stride);
    // The kernel's prefetching would start too late for a batch of narrow rows.
    for (size_t i = first + count; i < std::min(first + count + batch_rows, rows.count); ++i) {
        const auto* row = static_cast<const std::byte*>(rows.pointers[i]);
        __builtin_prefetch(row);
        __builtin_prefetch(row + (row_bytes / 2));
        __builtin_prefetch(row + row_bytes - 1);
    }
    batch_ = {values_.data(), weights_.data(), n_padded, rows.n_columns, batch_stride};
    return std::sqrt(kernels_.center_batch(batch_, (*priced_.centers)[cluster], priced_.scale));
}

void MoveScanner::select_targets(double radius) {
    selected_.clear();
    selected_forms_.clear();
    for (const Target& target : targets_) {
        // No weight exceeds 1.
        const double unweighted = target.distance * (target.distance - (2 * radius));
        const double bound = std::min(unweighted, unweighted * min_weight_);
        if (bound + target.price_difference > std::max(2 * threshold_, 0.0)) {
            double& known = bounds_[static_cast<size_t>(target.label)];
            known = std::min(known, bound);
        } else {
            selected_.push_back(&target);
            selected_forms_.push_back(target.form);
        }
    }
}

void MoveScanner::find_departures(size_t count) {
    std::array<double, batch_rows> best_costs{};
    std::array<size_t, batch_rows> best_indices{};
    for (size_t index = 0; index < selected_.size(); ++index) {
        const double price_difference = selected_[index]->price_difference;
        if (min_costs_[index] + price_difference >= 0) continue;
        const double* costs = &costs_[index * batch_stride];
        for (size_t i = 0; i < count; ++i) {
            const double reduced_cost = costs[i] + price_difference;
            best_indices[i] = reduced_cost < best_costs[i] ? index : best_indices[i];
            best_costs[i] = std::min(best_costs[i], reduced_cost);
        }
    }
    for (size_t i = 0; i < count; ++i) {
        if (best_costs[i] == 0) continue;
        is_departing_[i] = true;
        const size_t index = best_indices[i];
        departures_.push_back(
            {costs_[(index * batch_stride) + i], indices_[i], selected_[index]->label});
    }
}

void MoveScanner::list_moves(size_t count, size_t n_moves) {
    for (size_t index = 0; index < selected_.size(); ++index) {
        const Target target = *selected_[index];
        const double threshold = threshold_;
        double bound = min_costs_[index];
        if (bound + target.price_difference < threshold) {
            double* costs = &costs_[index * batch_stride];
            std::array<std::uint8_t, batch_rows> listed;
            size_t n_listed = 0;
            for (size_t i = 0; i < count; ++i) {
                listed[n_listed] = static_cast<std::uint8_t>(i);
                n_listed += costs[i] + target.price_difference < threshold ? 1 : 0;
            }
            for (size_t j = 0; j < n_listed; ++j) {
                const size_t i = listed[j];
                const double cost = std::exchange(costs[i], HUGE_VAL);
                if (!is_departing_[i]) moves_.push_back({cost, indices_[i], target.label});
            }
            bound = find_minimum(costs, count);
        }
        double& known = bounds_[static_cast<size_t>(target.label)];
        known = std::min(known, bound);
        if (moves_.size() >= 2 * n_moves) truncate_moves(n_moves);
    }
}

// The moves keep their order, because that of `nth_element` depends on the standard library.
void MoveScanner::truncate_moves(size_t n_moves) {
    const auto get_reduced_cost = [&](const RowMove& move) {
        return move.cost + (priced_.prices[static_cast<size_t>(move.target)] - price_);
    };
    reduced_costs_.resize(moves_.size());
    std::transform(moves_.begin(), moves_.end(), reduced_costs_.begin(), get_reduced_cost);
    const auto last = reduced_costs_.begin() + static_cast<std::ptrdiff_t>(n_moves - 1);
    std::nth_element(reduced_costs_.begin(), last, reduced_costs_.end());
    threshold_ = *last;
    auto n_ties = std::count(reduced_costs_.begin(), last + 1, threshold_);
    size_t n_kept = 0;
    for (const RowMove move : moves_) {
        const double reduced_cost = get_reduced_cost(move);
        if (reduced_cost < threshold_ || (reduced_cost == threshold_ && n_ties-- > 0)) {
            moves_[n_kept++] = move;
        } else {
            double& known = bounds_[static_cast<size_t>(move.target)];
            known = std::min(known, move.cost);
        }
    }
    moves_.resize(n_kept);
}

}  // namespace fastkm
