//! The types of a tensor's elements.

/// The name and bits of each type, by ONNX's number for it, from 1. Strings have no fixed size.
const TYPES: [(&str, u64); 26] = [
    ("float32", 32),
    ("uint8", 8),
    ("int8", 8),
    ("uint16", 16),
    ("int16", 16),
    ("int32", 32),
    ("int64", 64),
    ("string", 0),
    ("bool", 8),
    ("float16", 16),
    ("float64", 64),
    ("uint32", 32),
    ("uint64", 64),
    ("complex64", 64),
    ("complex128", 128),
    ("bfloat16", 16),
    ("float8_e4m3fn", 8),
    ("float8_e4m3fnuz", 8),
    ("float8_e5m2", 8),
    ("float8_e5m2fnuz", 8),
    ("uint4", 4),
    ("int4", 4),
    ("float4_e2m1fn", 4),
    ("float8_e8m0fnu", 8),
    ("uint2", 2),
    ("int2", 2),
];

/// The type of a tensor's elements.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Element(u8);

impl Element {
    pub(super) const FLOAT32: Self = Self(1);
    pub(super) const UINT8: Self = Self(2);
    pub(super) const INT32: Self = Self(6);
    pub(super) const INT64: Self = Self(7);
    pub(super) const BOOL: Self = Self(9);
    pub(super) const FLOAT64: Self = Self(11);

    pub(super) fn from_onnx(number: i128) -> crate::Result<Self> {
        let known = u8::try_from(number).ok().filter(|&at| (1..=TYPES.len()).contains(&at.into()));
        known.map(Self).filter(|element| element.bits() > 0).ok_or_else(|| {
            crate::Error::invalid(format!("the element type {number} has no size that is known"))
        })
    }

    /// NumPy's name for it, such as `float32`.
    pub fn name(self) -> &'static str {
        TYPES[usize::from(self.0) - 1].0
    }

    /// The size of one element.
    pub fn bits(self) -> u64 {
        TYPES[usize::from(self.0) - 1].1
    }

    pub(super) fn bytes(self, count: u64) -> u64 {
        count.saturating_mul(self.bits()).div_ceil(8)
    }

    pub(super) fn is_integer(self) -> bool {
        self.name().contains("int")
    }
}
