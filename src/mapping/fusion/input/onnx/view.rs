//! A value of a model as a way to index a tensor. Axes keep their names only while they mean the same.

/// A tensor, and the name and size of each of the value's axes.
#[derive(Clone, Debug, PartialEq)]
pub struct View {
    pub tensor: usize,
    pub axes: Vec<(String, u64)>,
}

impl View {
    pub fn whole(tensor: usize, shape: &[u64]) -> Self {
        Self {
            tensor,
            axes: shape.iter().enumerate().map(|(axis, &size)| (axis.to_string(), size)).collect(),
        }
    }

    /// Without an order, the axes are reversed.
    pub fn transposed(mut self, order: Option<&Vec<i64>>) -> Self {
        match order {
            Some(order) => {
                let count = self.axes.len() as i64;
                self.axes = order
                    .iter()
                    .map(|axis| self.axes[axis.rem_euclid(count) as usize].clone())
                    .collect()
            }
            None => self.axes.reverse(),
        }
        self
    }

    /// An axis is the same if it has its size, and as many values lie before each of its steps.
    pub fn reshaped(self, shape: &[u64]) -> Self {
        let sizes: Vec<u64> = self.axes.iter().map(|axis| axis.1).collect();
        let outer = |sizes: &[u64], axis: usize| sizes[..axis].iter().product::<u64>();
        let axis = |(axis, &size): (usize, &u64)| {
            let (start, end) = (outer(shape, axis), outer(shape, axis + 1));
            let old = (0..sizes.len()).filter(|&old| {
                outer(&sizes, old) < end && start < outer(&sizes, old + 1) && sizes[old] > 1
            });
            match old.collect::<Vec<_>>()[..] {
                [same] if sizes[same] == size && outer(&sizes, same) == start => {
                    self.axes[same].clone()
                }
                ref parts => (
                    format!("{:x}", fingerprint(parts.iter().map(|&old| &self.axes[old]), start)),
                    size,
                ),
            }
        };
        Self { axes: shape.iter().enumerate().map(axis).collect(), ..self }
    }

    /// A slice, told from the others by `key`.
    pub fn part(mut self, shape: &[u64], key: usize) -> Self {
        for (axis, &size) in self.axes.iter_mut().zip(shape).filter(|(axis, size)| axis.1 != **size)
        {
            *axis = (format!("part {key}"), size);
        }
        self
    }

    /// The new axes of a larger shape index nothing, and so have size 1.
    pub fn broadcast(&self, shape: &[u64]) -> Self {
        let added = std::iter::repeat_n((String::new(), 1), shape.len() - self.axes.len());
        Self { tensor: self.tensor, axes: added.chain(self.axes.iter().cloned()).collect() }
    }
}

/// Equal for equal reshapes in different layers, and no longer however many follow each other.
fn fingerprint<'a>(axes: impl Iterator<Item = &'a (String, u64)>, start: u64) -> u64 {
    use std::hash::BuildHasher;
    foldhash::fast::FixedState::default().hash_one((axes.collect::<Vec<_>>(), start))
}
