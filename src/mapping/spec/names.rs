//! Names of dimensions, tensors and levels, and sets of them as bits.

use crate::{Error, Result};

/// The position of `name`, or an error that lists the names of that kind.
pub(crate) fn index_of<'a>(
    kind: &str,
    name: &str,
    names: impl Iterator<Item = &'a str> + Clone,
) -> Result<usize> {
    names.clone().position(|known| known == name).ok_or_else(|| {
        let known: Vec<&str> = names.collect();
        Error::invalid(format!("there is no {kind} `{name}`; the {kind}s are {}", known.join(", ")))
    })
}

/// Refuses an empty or repeated name, and one more than `limit`.
pub(crate) fn check_new_name<'a>(
    kind: &str,
    name: &str,
    mut names: impl Iterator<Item = &'a str> + Clone,
    limit: usize,
) -> Result<()> {
    if names.clone().count() == limit {
        return Err(Error::limit(format!("{kind} {name} passes the limit of {limit} {kind}s")));
    }
    if name.is_empty() {
        return Err(Error::invalid(format!("a {kind} has an empty name")));
    }
    if names.any(|known| known == name) {
        return Err(Error::invalid(format!("there are two {kind}s named {name}")));
    }
    Ok(())
}

/// Whether bit `index` of `set` is on.
#[inline]
pub(crate) fn has(set: u32, index: usize) -> bool {
    set >> index & 1 == 1
}

/// The indices of the bits that are on, lowest first.
#[inline]
pub(crate) fn members(mut set: u32) -> impl Iterator<Item = usize> + Clone {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then(|| set.trailing_zeros() as usize)?;
        set &= set - 1;
        Some(lowest)
    })
}
