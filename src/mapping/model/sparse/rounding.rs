//! Rounding in line. On baseline x86-64 the standard library's is a call.

/// Every float of this size or more is whole.
const WHOLE: f64 = (1_u64 << 52) as f64;

#[inline]
pub fn floor(value: f64) -> f64 {
    if value.abs() >= WHOLE {
        return value;
    }
    let shift = WHOLE.copysign(value);
    let nearest = (value + shift) - shift;
    nearest - if nearest > value { 1.0 } else { 0.0 }
}

#[inline]
pub fn ceil(value: f64) -> f64 {
    0.0 - floor(-value)
}

#[test]
fn rounding_equals_the_standard_librarys() {
    for size in [0.0, 1e-300, 0.5, 1.0, 2.5, 3.0 - 1e-15, 3.0 + 1e-15, WHOLE - 0.5, WHOLE, 1e300] {
        for value in [size, -size] {
            assert_eq!((floor(value), ceil(value)), (value.floor(), value.ceil()), "{value}");
        }
    }
}
