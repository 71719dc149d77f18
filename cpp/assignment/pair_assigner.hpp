// Elkan's (2003) bounds for each pair of a row and a center. On wide rows they prune several times
// as many pairs as shared bounds do, which outweighs scoring the others one at a time.
#pragma once

#include "assignment/assigner.hpp"
#include "assignment/panels.hpp"
#include "assignment/tuning.hpp"
#include "simd/pair_types.hpp"

namespace fastkm {

class PairAssigner final : public DenseAssigner {
public:
    PairAssigner(const Plan& plan, QuantizedRowCache& cache, const Context& context)
        : DenseAssigner(plan, cache, context),
          drift_(get_pair_stride(plan.n_centers, context.kernels)),
          workspaces_(context.team, [] { return Buffer<PairWorkspace>(1); }) {
        const size_t n_bounds = count_pair_bounds(matrix_, plan.n_centers, context.kernels);
        cache.prepare(Layout::rows, plan.quantizer, compute_remaining_budget(n_bounds));
        state_.bounds = Buffer<float>(n_bounds + 1);
    }

    void invalidate_bounds(size_t row, Label center) override {
        const PairBoundsView bounds = get_bounds({0, row, 1}, nullptr);
        bounds.upper[0] = float_infinity;
        bounds.lower[center] = 0;
    }

private:
    /// `state_.bounds` has the lower bounds of all rows, their upper bounds, and this value.
    float& inverse_unit() { return state_.bounds[state_.bounds.size() - 1]; }

    PairBoundsView get_bounds(const RowBlock& block, const Label* labels) {
        auto* lower = reinterpret_cast<PairBound*>(state_.bounds.data());
        return {labels,
                &inverse_unit() - matrix_.n_rows() + block.first,
                lower + (block.first * drift_.size()),
                center_drift_.data(),
                drift_.data(),
                block.count,
                drift_.size(),
                inverse_unit()};
    }

    /// Scales the bounds to a typical distance from a row to its second-nearest center. Longer
    /// distances saturate and shorter ones lose resolution, so their bounds only prune less.
    [[nodiscard]] float select_inverse_unit() const {
        constexpr int typical_bits = 12;
        Reranker reranker(matrix_, objective_, context_.kernels);
        const size_t count = std::min(centers_->count(), tuning::pair_unit_centers);
        const std::vector<Label> labels = make_label_range(count);
        const size_t n_nearest = std::min<size_t>(count, 2);
        std::array<double, tuning::pair_unit_rows> distances{};
        for (size_t i = 0; i < distances.size(); ++i) {
            const Rows row = reranker.read_row(i * matrix_.n_rows() / distances.size());
            const Neighbor neighbor = reranker.sort_nearest(row, *centers_, labels.data(), count,
                                                            n_nearest)[n_nearest - 1];
            distances[i] = objective_.to_distance(neighbor.cost) * neighbor.unit;
        }
        std::sort(distances.begin(), distances.end());
        const double typical = distances[distances.size() * 3 / 4] * cache_.transform().scale();
        return std::ldexp(1.0F, typical_bits - std::ilogb(std::clamp(typical, 0x1p-40, 0x1p50)));
    }

    /// Returns the centers that so many rows of a sample need that a panel is faster than a list.
    std::vector<Label> select_panel_centers() {
        const size_t k = centers_->count();
        const size_t n_probes = std::min(tuning::pair_probe_rows, matrix_.n_rows());
        std::vector<int> counts(k);
        for (size_t probe = 0; probe < n_probes; ++probe) {
            const PairBoundsView bounds =
                get_bounds({0, probe * matrix_.n_rows() / n_probes, 1}, nullptr);
            const auto limit =
                static_cast<int>(std::min<float>(*bounds.upper * inverse_unit(), max_pair_bound));
            for (size_t c = 0; c < k; ++c)
                counts[c] += bounds.lower[c] - drift_[c] <= limit ? 1 : 0;
        }
        std::vector<Label> order = make_label_range(k);
        std::sort(order.begin(), order.end(),
                  [&](Label a, Label b) { return counts[a] > counts[b]; });
        const double min_count = tuning::pair_min_panel_ratio * static_cast<double>(n_probes);
        for (size_t first = 0; first < k; first += panel_size) {
            double count = 0;
            for (size_t i = first; i < std::min(first + panel_size, k); ++i)
                count += counts[order[i]];
            if (count < min_count * panel_size) return {order.data(), order.data() + first};
        }
        return make_label_range(k);
    }

    void set_centers(const std::vector<float>& drift, bool is_new_precision) override {
        if (drift.empty()) inverse_unit() = select_inverse_unit();
        center_drift_ = drift;
        std::transform(drift.begin(), drift.end(), drift_.begin(), [this](double distance) {
            return std::min<double>(std::ceil(distance * inverse_unit()), max_pair_bound);
        });
        const size_t k = centers_->count();
        const ThreadTeam team =
            context_.team.limit_threads(static_cast<double>(k * centers_->stride()));
        if (is_new_precision) quantized_ = cache_.make_centers(k);
        team.parallel_for(ceil_div(k, panel_size), [&](size_t task, size_t /*thread*/) {
            for (size_t c = task * panel_size; c < std::min((task + 1) * panel_size, k); ++c) {
                if (is_new_precision || drift[c] > 0) quantized_.set(c, centers_->rows(c, 1));
            }
        });
        view_.all = quantized_.view();

        panel_centers_ = drift.empty() ? make_label_range(k) : select_panel_centers();
        panels_.reset();  // Frees the old panels before allocating the new ones.
        panels_ = std::make_unique<CenterPanels>(panel_centers_.size(), cache_.quantizer(),
                                                 cache_.transform(), context_.kernels);
        panels_->pack(*centers_, panel_centers_.data(), nullptr, team);
        panels_->update_view(view_.panels);
        view_.panels.center_in_slot = panel_centers_.data();
    }

    void find_changes(const RowBlock& block, const Label* labels, bool is_first_pass,
                      Worker& worker, const RerankCallback& reranker) override {
        PairWorkspace& workspace = workspaces_[worker.thread][0];
        const PairBoundsView bounds = get_bounds(block, labels);
        size_t n_active = block.count;
        if (is_first_pass) {
            std::iota(workspace.active, workspace.active + n_active, 0);
            std::fill_n(bounds.upper, n_active, float_infinity);
            std::fill_n(bounds.lower, n_active * bounds.stride, max_pair_bound);
        } else {
            n_active = context_.kernels.loosen_pair_bounds(bounds, workspace.active);
        }
        if (n_active == 0) return;

        workspace.n_pairs_scored = 0;
        const QuantizedRows rows = worker.codes.read_rows(block, workspace.active, n_active);
        cache_.filters().filter_pairs(rows, n_active, view_, bounds, reranker, workspace,
                                      *worker.changes);
        worker.n_rows_filtered += n_active;
        worker.n_pairs_filtered += workspace.n_pairs_scored + (n_active * panel_centers_.size());
    }

    std::vector<Label> panel_centers_;
    std::unique_ptr<CenterPanels> panels_;
    PairCentersView view_{};
    std::vector<float> center_drift_;
    std::vector<PairBound> drift_;
    PerThread<Buffer<PairWorkspace>> workspaces_;
};

}  // namespace fastkm
