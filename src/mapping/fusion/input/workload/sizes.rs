//! The sizes of an einsum's variables, from `rank_sizes` and `iteration_space_shape`.

use super::WorkloadReader;
use super::stated::Stated;
use crate::Result;
use crate::base::error::bail;
use crate::formats::yaml::Node;
use crate::mapping::fusion::input::notation::is_name;
use crate::mapping::timeloop::agreed;

impl WorkloadReader<'_> {
    pub(super) fn rank_size(&self, stated: &Stated, rank: &str) -> Result<Option<u64>> {
        for keys in [stated.keys, self.section] {
            if let Some(size) =
                keys.get("rank_sizes")?.map(|sizes| sizes.get_exact(rank)).transpose()?.flatten()
            {
                return self.scope.read(size, rank, &self.rank_sizes).map(Some);
            }
        }
        Ok(None)
    }

    /// How many values a variable takes: the least that its bounds and the ranks that it indexes alone allow.
    pub(super) fn size(&self, stated: &Stated, variable: &str) -> Result<u64> {
        let mut limits = Vec::new();
        for index in stated.accesses.iter().flat_map(|access| &access.0.indices) {
            if let [(own, step)] = &index.terms[..]
                && own == variable
                && !index.is_shifted
            {
                limits
                    .extend(self.rank_size(stated, &index.rank)?.map(|size| size.div_ceil(*step)));
            }
        }
        let mut bounds: Vec<&Node> = Vec::new();
        if let Some(shape) = self.section.get("iteration_space_shape")? {
            let own =
                shape.entries()?.iter().filter(|entry| entry.0 == variable).map(|entry| &entry.1);
            bounds.extend(agreed(variable, own)?);
        }
        if let Some(shape) = stated.keys.get("iteration_space_shape")? {
            bounds.extend(shape.entries().map_or(shape.one_or_many().iter().collect(), |all| {
                Vec::from_iter(all.iter().map(|it| &it.1))
            }));
        }
        for node in bounds {
            for chain in node.text()?.split(" and ") {
                limits.extend(node.locate(self.limit(node, chain, variable))?);
            }
        }
        let Some(size) = limits.into_iter().min() else {
            bail!(
                "nothing bounds {variable} in {}; give it in `iteration_space_shape` or `rank_sizes`",
                stated.name
            )
        };
        Ok(size)
    }

    /// The size that a chain such as `0 <= m < 128` gives a variable, if it is about that one.
    fn limit(&self, node: &Node, chain: &str, variable: &str) -> Result<Option<u64>> {
        let mut parts: Vec<(bool, &str)> = Vec::new();
        for part in chain.split(['<', '>']) {
            parts.push((part.starts_with('='), part.trim_start_matches('=').trim()));
        }
        if chain.contains('>') {
            // Each `=` moves to the part on the other side of its sign.
            (1..parts.len()).for_each(|at| parts[at - 1].0 = parts[at].0);
            parts.reverse();
        }
        let is_variable =
            |part: &(bool, &str)| is_name(part.1) && part.1.starts_with(char::is_lowercase);
        let at = parts
            .iter()
            .position(is_variable)
            .filter(|&at| at < 2 && (at + 1..at + 3).contains(&parts.len()));
        let is_one_way = !(chain.contains('<') && chain.contains('>')) && parts.len() > 1;
        let Some(at) =
            at.filter(|&at| is_one_way && (at == 0 || (parts[0].1, parts[1].0) == ("0", true)))
        else {
            bail!("`{}` must bound one variable from 0, as `0 <= m < 128` does", chain.trim())
        };
        let upper = parts.get(at + 1).filter(|_| parts[at].1 == variable);
        let read = |&(is_included, text): &(bool, &str)| {
            Ok(self.scope.read_part::<u64>(node, variable, text, &self.rank_sizes)?
                + u64::from(is_included))
        };
        upper.map(read).transpose()
    }
}
