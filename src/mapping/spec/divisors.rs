//! The ways to split a dimension.

/// The divisors of a number, smallest first.
pub(crate) fn divisors(number: u64) -> Vec<u64> {
    let small: Vec<u64> =
        (1..=number.isqrt()).filter(|&each| number.is_multiple_of(each)).collect();
    let large = small.iter().rev().map(|each| number / each).filter(|&each| each > number.isqrt());
    small.iter().copied().chain(large).collect()
}

/// The different primes that divide a number, smallest first.
pub(crate) fn primes(number: u64) -> Vec<u64> {
    let mut primes: Vec<u64> = Vec::new();
    for divisor in divisors(number).into_iter().skip(1) {
        if primes.iter().all(|&prime| !divisor.is_multiple_of(prime)) {
            primes.push(divisor);
        }
    }
    primes
}

pub(crate) fn gcd(mut a: u64, mut b: u64) -> u64 {
    while b != 0 {
        (a, b) = (b, a % b);
    }
    a
}
