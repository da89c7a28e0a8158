//! Each layer of `src/mapping` uses only those before it.

use std::path::{Path, PathBuf};

use crate::common::repository;

const LAYERS: [&str; 8] =
    ["spec", "timeloop", "energy", "model", "search", "fusion", "study", "report"];

fn sources(path: &Path) -> Vec<PathBuf> {
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.into()],
    }
}

#[test]
fn a_layer_names_only_those_before_it() {
    let root = repository("src/mapping");
    for file in sources(&root).into_iter().filter(|file| *file != root.join("mod.rs")) {
        let inside = file.strip_prefix(&root).unwrap();
        let own = LAYERS.iter().position(|layer| inside.starts_with(layer));
        let allowed = &LAYERS[..=own.unwrap_or_else(|| panic!("{inside:?} is in no layer"))];
        let depth = inside.iter().count() - usize::from(inside.ends_with("mod.rs"));
        let text = std::fs::read_to_string(&file).unwrap();
        let code = text.split("#[cfg(test)]").next().unwrap();
        for way_out in ["crate::mapping::".to_owned(), "super::".repeat(depth)] {
            for path in code.split(&way_out).skip(1) {
                let named = path.split(|each: char| !each.is_alphabetic()).next().unwrap();
                assert!(allowed.contains(&named), "{inside:?} uses `{way_out}{named}`");
            }
        }
    }
}
