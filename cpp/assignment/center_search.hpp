// Lists the centers that may be among a dense row's nearest, by a scan over all panels or over the
// leaves of a tree that their boxes do not exclude.
#pragma once

#include "assignment/center_tree.hpp"
#include "assignment/panels.hpp"
#include "assignment/plan.hpp"
#include "distance/reranker.hpp"

namespace fastkm {

/// The result of a search for one row.
struct Candidates {
    size_t row;
    Rows values;    ///< That one row.
    Label* labels;  ///< Includes the nearest centers, in any order. Has capacity for one more.
    size_t count;
    bool is_validated;  ///< If false, only re-ranking detects an invalid value in the row.
    Reranker& reranker;
    size_t thread;
};

/// Restricts a search by what an earlier pass has determined. The functions run concurrently.
class SearchLimits {
public:
    virtual ~SearchLimits() = default;

    /// The distance that each center has moved since that pass, in filter units.
    [[nodiscard]] virtual const std::vector<float>& get_drift() const = 0;
    /// Writes a center near each row of `block`, or `unassigned` if the row needs no search.
    virtual void select_rows(const RowBlock& block, Label* centers) = 0;
    /// May lower the `radius` and raise the `min_drift` of the rows `first + offsets[i]`.
    virtual void limit_rows(size_t first, const Offset* offsets, const Rows& values,
                            SearchState* states) = 0;
};

class CenterSearch {
public:
    using CandidateHandler = std::function<void(const Candidates&)>;

    /// Starts with `plan`, then drops the tree or increases the precision if that is faster.
    CenterSearch(const DenseMatrix& matrix, const Plan& plan, const AffineTransform& transform,
                 size_t n_nearest, const Context& context);
    CenterSearch(const CenterSearch&) = delete;
    CenterSearch& operator=(const CenterSearch&) = delete;
    ~CenterSearch();

    /// Calls `on_candidates` from any thread, once for each row that `limits` selects, or for all
    /// rows if it is null. Returns the number of those rows.
    size_t run(const Centers& centers, SearchLimits* limits, const CandidateHandler& on_candidates);

    [[nodiscard]] const Quantizer& quantizer() const { return quantizer_; }

private:
    class Worker;
    struct WorkCounts;

    void arrange_centers();
    void pack_panels();
    /// Searches a sample of the rows. If another configuration is expected to be faster, switches
    /// to it and returns true.
    bool revise_plan();
    /// Returns the offsets of the selected rows, sorted by the leaf that each scans first.
    Buffer<Offset> sort_rows(size_t first, size_t count, SearchLimits* limits, Label* leaves);

    const DenseMatrix& matrix_;
    const Objective& objective_;
    const AffineTransform& transform_;
    size_t n_nearest_;
    Context context_;
    Quantizer quantizer_;
    bool uses_tree_;
    size_t list_stride_;
    size_t batch_rows_;
    const Centers* centers_ = nullptr;
    std::vector<float> drift_;
    std::vector<float> panel_drift_;  ///< The largest in each panel.
    std::vector<Label> center_in_slot_;
    std::unique_ptr<CenterTree> tree_;  ///< Null unless `uses_tree_`.
    std::optional<CenterPanels> panels_;
    PanelsView view_{};
    std::optional<QuantizedCenters> refilter_centers_;  ///< In the precision after int8.
    PanelsView refilter_view_{};
    PerThread<Worker> workers_;
};

}  // namespace fastkm
