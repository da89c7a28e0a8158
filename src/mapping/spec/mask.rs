//! Which words of a tensor are not zero, for the distribution `real-data`.

use std::fmt;

use crate::Result;
use crate::base::error::{bail, check_limit, ensure};

const MAX_WORDS: usize = 1 << 26;

/// One flag for each word of a tensor. The first rank varies fastest, as in Sparseloop's files.
#[derive(Clone, PartialEq, Eq)]
pub struct Mask(pub Vec<bool>);

impl Mask {
    pub fn new(flags: Vec<bool>) -> Result<Self> {
        check_limit("words in a mask", flags.len(), MAX_WORDS)?;
        ensure!(flags.contains(&true), "the mask has no nonzero");
        Ok(Self(flags))
    }

    /// Reads the digits 0 and 1, which spaces, commas or semicolons may separate.
    pub fn parse(text: &str) -> Result<Self> {
        let mut flags = Vec::new();
        for (line, text) in (1..).zip(text.lines()) {
            for (column, sign) in (1..).zip(text.chars()) {
                match sign {
                    '0' | '1' => flags.push(sign == '1'),
                    ',' | ';' => {}
                    _ if sign.is_whitespace() => {}
                    // Not quoted: other people's designs name the file.
                    _ => bail!("line {line}, column {column} of the mask is neither 0 nor 1"),
                }
            }
        }
        Self::new(flags)
    }

    /// The digits that [`Self::parse`] reads.
    pub fn digits(&self) -> String {
        self.0.iter().map(|&is_nonzero| if is_nonzero { '1' } else { '0' }).collect()
    }
}

impl fmt::Debug for Mask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Mask({} words)", self.0.len())
    }
}
