// Quantized centers, packed into panels in a given order.
#pragma once

#include "quantization/quantizer.hpp"

namespace fastkm {

class CenterPanels {
public:
    CenterPanels(size_t n_centers, const Quantizer& quantizer, const AffineTransform& transform,
                 const Kernels& kernels)
        : n_centers_(n_centers),
          n_panels_(ceil_div(n_centers, panel_size)),
          words_per_broadcast_(kernels.words_per_broadcast),
          n_lines_(round_up_to(quantizer.n_words(), words_per_broadcast_)),
          slots_(n_panels_ * panel_size, quantizer, transform),
          words_(n_panels_ * panel_words()) {}

    /// Puts center `order[slot]` in each slot. Unless `drift` is null, only the centers with a
    /// nonzero drift have changed since the last call.
    void pack(const Centers& centers, const Label* order, const float* drift,
              const ThreadTeam& team) {
        center_scale_.ensure_size(centers.count());
        team.parallel_for(n_panels_, [&](size_t panel, size_t /*thread*/) {
            for (size_t slot = panel * panel_size; slot < (panel + 1) * panel_size; ++slot) {
                const bool is_padding = slot >= n_centers_;
                if (drift != nullptr && (is_padding || drift[order[slot]] == 0)) continue;
                if (is_padding) {
                    slots_.set_sentinel(slot);
                } else {
                    slots_.set(slot, centers.rows(static_cast<size_t>(order[slot]), 1));
                    center_scale_[static_cast<size_t>(order[slot])] =
                        slots_.rows_from(slot).metadata->scale;
                }
                transpose_slot(slot);
            }
        });
    }

    /// Sets the members of `view` that do not depend on the order or on the groups.
    void update_view(PanelsView& view) const {
        view.slots = slots_.view();
        view.panels = words_.data();
        view.center_scale = center_scale_.data();
        view.n_lines = n_lines_;
        view.n_centers = n_centers_;
        view.n_panels = n_panels_;
    }

private:
    [[nodiscard]] size_t panel_words() const {
        return (n_lines_ + PanelsView::metadata_lines) * panel_size;
    }

    void transpose_slot(size_t slot) {
        const size_t step = words_per_broadcast_;
        const size_t lane = slot % panel_size;
        const QuantizedRows source = slots_.rows_from(slot);
        Word* lines = &words_[slot / panel_size * panel_words()];
        Word* first = lines + (lane % step * panel_size) + (lane / step * step);
        for (size_t word = 0; word < n_lines_; word += step) {
            first[word * panel_size] = source.words[word];
            first[(word * panel_size) + step - 1] = source.words[word + step - 1];
        }
        Word* metadata = lines + (n_lines_ * panel_size) + lane;
        metadata[0] = source.metadata->bias_correction;
        std::memcpy(metadata + panel_size, &source.metadata->squared_norm, sizeof(Word));
        std::memcpy(metadata + (2 * panel_size), &source.metadata->scale, sizeof(Word));
    }

    size_t n_centers_;
    size_t n_panels_;
    size_t words_per_broadcast_;
    size_t n_lines_;
    QuantizedCenters slots_;
    Buffer<Word> words_;
    Buffer<float> center_scale_;
};

}  // namespace fastkm
