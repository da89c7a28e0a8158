//! The words of a trial's command, with their placeholders filled in.

use std::collections::HashSet;
use std::path::Path;

use serde_json::Value;

use crate::Result;
use crate::base::error::bail;
use crate::formats::json::as_typed;
use crate::formats::spelling::near_miss;
use crate::tuning::Space;

#[derive(Clone, PartialEq)]
enum Piece {
    Text(String),
    Config,
    Result,
    /// The slot's number, plus this.
    Slot(u32),
    Parameter(String),
}

/// What stands for the placeholders in one trial.
pub(super) struct Filling<'a> {
    pub config: &'a Value,
    pub config_file: &'a Path,
    pub result_file: &'a Path,
    pub slot: usize,
}

pub(super) struct Template(Vec<Vec<Piece>>);

impl Template {
    /// Braces round anything else stay as they are, as does a shell's `${name}`.
    pub fn new(words: &[String], space: &Space) -> Result<Self> {
        let sections =
            |name| str::match_indices(name, '.').map(move |(at, _)| &name[..at]).chain([name]);
        let names: HashSet<&str> = space.names().flat_map(sections).collect();
        let mut words: Vec<_> =
            words.iter().map(|word| pieces(word, &names, space)).collect::<Result<_>>()?;
        if !words.iter().flatten().any(|piece| matches!(piece, Piece::Config | Piece::Parameter(_)))
        {
            words.push(vec![Piece::Config]);
        }
        // As in DeepSpeed, a flag of `arg_mappings` gets the value of its key.
        for (flag, key) in &space.presets().flags {
            let is_it = |name: &&str| {
                name.rsplit('.').next() == Some(key) && !name.starts_with("autotuning.")
            };
            let Some(name) = space.names().find(is_it) else { continue };
            let (flag, value) =
                (vec![Piece::Text(flag.clone())], vec![Piece::Parameter(name.into())]);
            match words.iter().position(|word| *word == flag).filter(|at| at + 1 < words.len()) {
                Some(at) => words[at + 1] = value,
                None => words.extend([flag, value]),
            }
        }
        Ok(Self(words))
    }

    /// A word with a parameter that is absent is left out, and so is the flag whose value it is.
    pub fn fill(&self, filling: &Filling) -> Vec<String> {
        let text = |piece: &Piece| match piece {
            Piece::Text(text) => Some(text.clone()),
            Piece::Config => Some(filling.config_file.to_string_lossy().into()),
            Piece::Result => Some(filling.result_file.to_string_lossy().into()),
            Piece::Slot(first) => Some((filling.slot as u64 + u64::from(*first)).to_string()),
            Piece::Parameter(name) => look_up(filling.config, name).map(as_typed),
        };
        let is_flag = |word: &[Piece]| matches!(word, [Piece::Text(it)] if it.starts_with('-') && it != "--" && !it.contains('='));
        let mut filled = Vec::new();
        for (at, word) in self.0.iter().enumerate() {
            match word.iter().map(text).collect::<Option<String>>() {
                Some(word) => filled.push(word),
                None if word.len() == 1 && at > 1 && is_flag(&self.0[at - 1]) => drop(filled.pop()),
                // The program's name stays, to be reported as missing.
                None if at == 0 => filled.push(word.iter().filter_map(text).collect()),
                None => {}
            }
        }
        filled
    }
}

fn pieces(word: &str, names: &HashSet<&str>, space: &Space) -> Result<Vec<Piece>> {
    let (mut pieces, mut text, mut rest) = (Vec::new(), String::new(), word);
    while let Some((before, after)) = rest.split_once('{') {
        text += before;
        let name = after.split_once('}').map_or("", |inside| inside.0);
        let piece = match name {
            "config" => Some(Piece::Config),
            "result" => Some(Piece::Result),
            _ if text.ends_with('$') || name.is_empty() => None,
            _ if names.contains(name) => Some(Piece::Parameter(name.into())),
            "slot" => Some(Piece::Slot(0)),
            _ => name.strip_prefix("slot+").and_then(|first| first.parse().ok()).map(Piece::Slot),
        };
        // A word with spaces is a script, whose braces are its own.
        let is_plain = !word.contains(char::is_whitespace) && !text.ends_with('$');
        let is_name = name.chars().all(|it| it.is_alphanumeric() || "_.-".contains(it));
        let is_suspect = piece.is_none() && is_plain && is_name && !name.is_empty();
        let meant = is_suspect.then(|| near_miss(name, space.names())).flatten();
        rest = after.get(name.len() + 1..).unwrap_or_default();
        if (piece.is_some() || meant.is_some())
            && text.ends_with('{')
            && rest.starts_with('}')
            && !matches!(piece, Some(Piece::Config | Piece::Result))
        {
            text += name;
        } else if let Some(piece) = piece {
            pieces.extend([Piece::Text(std::mem::take(&mut text)), piece]);
        } else if let Some(meant) = meant {
            bail!(
                "{{{name}}} is not a parameter; is {{{meant}}} meant? For the text itself, write {{{{{name}}}}}"
            );
        } else {
            (text, rest) = (text + "{", after);
        }
    }
    pieces.push(Piece::Text(text + rest));
    pieces.retain(|piece| *piece != Piece::Text(String::new()));
    Ok(pieces)
}

/// A key may have dots of its own.
fn look_up<'a>(node: &'a Value, name: &str) -> Option<&'a Value> {
    let child = |key: &str| node.get(key).or_else(|| node.get(key.parse::<usize>().ok()?));
    let inner = |(at, _)| look_up(child(&name[..at])?, &name[at + 1..]);
    child(name).or_else(|| name.match_indices('.').find_map(inner))
}
