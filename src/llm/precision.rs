//! The type in which matrix products run.

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::formats::spelling;

/// The type in which the layers' products run. The rest of a model stays in 16 bits.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", try_from = "String")]
#[non_exhaustive]
pub enum Precision {
    /// BF16 or FP16.
    #[default]
    Bf16,
    /// FP8, scaled by tensor or by block.
    Fp8,
    /// FP8 with a scale for each 32 values, on Blackwell.
    Mxfp8,
    /// Four bits with a scale for each 16 values, on Blackwell.
    Nvfp4,
}

const NAMES: [(&str, Precision); 12] = [
    ("bf16", Precision::Bf16),
    ("fp16", Precision::Bf16),
    ("fp8", Precision::Fp8),
    ("mxfp8", Precision::Mxfp8),
    ("nvfp4", Precision::Nvfp4),
    ("bfloat16", Precision::Bf16),
    ("float16", Precision::Bf16),
    ("amp_bf16", Precision::Bf16),
    ("amp_fp16", Precision::Bf16),
    ("amp_fp8", Precision::Fp8),
    ("float8", Precision::Fp8),
    ("fp4", Precision::Nvfp4),
];

impl Precision {
    pub(crate) fn named(name: &str) -> Result<Self> {
        spelling::one_of(name, &NAMES)
    }

    pub(crate) fn name(self) -> &'static str {
        spelling::name_of(self, &NAMES)
    }

    /// The bytes of one value, with its share of the scales.
    pub(crate) fn bytes(self) -> f64 {
        match self {
            Self::Bf16 => 2.0,
            Self::Fp8 => 1.0,
            Self::Mxfp8 => 1.0 + 1.0 / 32.0,
            Self::Nvfp4 => 0.5 + 1.0 / 16.0,
        }
    }
}

impl TryFrom<String> for Precision {
    type Error = crate::Error;

    fn try_from(name: String) -> Result<Self> {
        Self::named(&name)
    }
}
