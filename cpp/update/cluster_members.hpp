// The rows of each cluster, from a parallel counting sort of the labels.
#pragma once

#include "data/matrix.hpp"

namespace fastkm {

/// Ascending row indices.
struct RowIndices {
    const size_t* indices;
    size_t count;

    [[nodiscard]] const size_t* begin() const { return indices; }
    [[nodiscard]] const size_t* end() const { return indices + count; }
};

class ClusterMembers {
public:
    /// Omits each row for which `is_member(row, cluster)` is false.
    template <class IsMember>
    ClusterMembers(const Label* labels, size_t n_rows, size_t n_clusters, IsMember is_member,
                   const ThreadTeam& all_threads)
        : ends_(n_clusters) {
        const ThreadTeam team = all_threads.limit_threads(10 * static_cast<double>(n_rows));
        const size_t n_parts = std::min(team.size(), ceil_div(n_rows, n_clusters));
        const size_t stride = n_clusters + (cache_line / sizeof(size_t));
        std::vector<size_t> positions(n_parts * stride);
        const auto for_each_member = [&](auto visit) {
            team.parallel_for(n_parts, [&](size_t part, size_t /*thread*/) {
                const size_t end = n_rows * (part + 1) / n_parts;
                std::array<size_t, 256> members;
                for (size_t row = n_rows * part / n_parts; row < end;) {
                    size_t count = 0;  // A branch on `is_member` would often be mispredicted.
                    for (const size_t last = std::min(row + members.size(), end); row < last;
                         ++row) {
                        members[count] = row;
                        count += is_member(row, static_cast<size_t>(labels[row])) ? 1 : 0;
                    }
                    for (size_t i = 0; i < count; ++i)
                        visit(members[i],
                              positions[(part * stride) + static_cast<size_t>(labels[members[i]])]);
                }
            });
        };
        for_each_member([](size_t /*row*/, size_t& count) { ++count; });
        size_t total = 0;
        for (size_t cluster = 0; cluster < n_clusters; ++cluster) {
            for (size_t part = 0; part < n_parts; ++part)
                total += std::exchange(positions[(part * stride) + cluster], total);
            ends_[cluster] = total;
        }
        rows_ = Buffer<size_t>(total);
        for_each_member([&](size_t row, size_t& position) { rows_[position++] = row; });
    }

    [[nodiscard]] size_t n_rows() const { return rows_.size(); }
    RowIndices operator[](size_t cluster) const {
        const size_t begin = cluster > 0 ? ends_[cluster - 1] : 0;
        return {rows_.data() + begin, ends_[cluster] - begin};
    }

private:
    std::vector<size_t> ends_;
    Buffer<size_t> rows_;
};

}  // namespace fastkm
