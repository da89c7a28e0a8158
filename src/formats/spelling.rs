//! Finding the name that a key or a column was meant to be.

/// The known name that `given` nearly is: the same but for case, separators or a slip or two.
pub(crate) fn near_miss<'a>(
    given: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let given = letters(given);
    // Short names differ by little and mean different things, as dp and tp do.
    let slips = match given.len() {
        0..4 => 0,
        4..8 => 1,
        _ => 2,
    };
    let distance = |name: &'a str| (strsim::osa_distance(&given, &letters(name)), name);
    known.into_iter().map(distance).filter(|found| found.0 <= slips).min().map(|found| found.1)
}

/// What a word stands for, whatever its case and separators.
pub(crate) fn one_of<T: Copy>(word: &str, known: &[(&str, T)]) -> crate::Result<T> {
    let found = known.iter().find(|(name, _)| letters(name) == letters(word));
    found.map(|&(_, value)| value).ok_or_else(|| {
        let names: Vec<&str> = known.iter().map(|&(name, _)| name).collect();
        crate::Error::invalid(format!("{word:?} is none of {}", names.join(", ")))
    })
}

/// The first word that stands for a value.
pub(crate) fn name_of<T: PartialEq>(value: T, known: &[(&'static str, T)]) -> &'static str {
    known.iter().find(|(_, known)| *known == value).map_or("", |(name, _)| name)
}

fn letters(name: &str) -> String {
    name.chars().filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

#[cfg(test)]
mod tests {
    use super::near_miss;

    #[test]
    fn finds_slips_and_leaves_other_names() {
        let known = ["seq_len", "alignment", "dp"];
        assert_eq!(near_miss("SeqLen", known), Some("seq_len"));
        assert_eq!(near_miss("alignmnet", known), Some("alignment"));
        assert_eq!(near_miss("cp", known), None);
        assert_eq!(near_miss("comment", known), None);
    }
}
