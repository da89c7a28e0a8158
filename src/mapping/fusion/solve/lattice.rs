//! Every tile of an iteration space whose extents divide the dimensions.

use crate::Result;
use crate::base::error::check_limit;
use crate::mapping::spec::divisors::primes;
use crate::mapping::spec::names::has;

const MAX_SHAPES: u64 = 1 << 20;

/// A tile's extents, as a number whose digits are the exponents of their primes. Adding two shapes
/// multiplies their extents, 0 is a point, and a divisor comes before its multiples.
pub type Shape = u32;

/// One prime of one dimension.
#[derive(Clone, Copy, Debug)]
pub struct Digit {
    pub dimension: usize,
    pub prime: u64,
    /// The shape that has this prime once, and nothing else.
    pub unit: Shape,
    /// Its field in the packed exponents.
    field: u64,
}

#[derive(Debug)]
pub struct Lattice {
    pub digits: Vec<Digit>,
    pub dimensions: usize,
    extents: Vec<u64>,
    volumes: Vec<u64>,
    /// Each shape's exponents, in fields with a spare bit above each.
    packed: Vec<u64>,
    spare_bits: u64,
}

/// How often a prime divides a number.
pub fn exponent(mut number: u64, prime: u64) -> u32 {
    let mut count = 0;
    while number.is_multiple_of(prime) {
        (number, count) = (number / prime, count + 1);
    }
    count
}

impl Lattice {
    /// Each dimension is the product of some sizes.
    pub fn new(dimensions: &[Vec<u64>]) -> Result<Self> {
        let mut lattice = Self {
            digits: Vec::new(),
            dimensions: dimensions.len(),
            extents: vec![1; dimensions.len()],
            volumes: vec![1],
            packed: vec![0],
            spare_bits: 0,
        };
        for (dimension, sizes) in dimensions.iter().enumerate() {
            let mut all: Vec<u64> = sizes.iter().flat_map(|&size| primes(size)).collect();
            all.sort_unstable();
            all.dedup();
            for prime in all {
                lattice.add_digit(dimension, prime, exponent(sizes.iter().product(), prime))?;
            }
        }
        Ok(lattice)
    }

    fn add_digit(&mut self, dimension: usize, prime: u64, most: u32) -> Result<()> {
        let count = self.len();
        check_limit("shapes of tile", count as u64 * u64::from(most + 1), MAX_SHAPES)?;
        let (shift, width) = (u64::BITS - self.spare_bits.leading_zeros(), most.ilog2() + 1);
        let field = ((1 << width) - 1) << shift;
        self.digits.push(Digit { dimension, prime, unit: count as Shape, field });
        self.spare_bits |= 1 << (shift + width);
        for shape in 0..count * most as usize {
            let start = shape * self.dimensions;
            self.extents.extend_from_within(start..start + self.dimensions);
            self.extents[start + count * self.dimensions + dimension] *= prime;
            self.volumes.push(self.volumes[shape] * prime);
            self.packed.push(self.packed[shape] + (1 << shift));
        }
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.volumes.len()
    }

    /// The whole iteration space.
    pub fn whole(&self) -> Shape {
        self.len() as Shape - 1
    }

    pub fn extents(&self, shape: Shape) -> &[u64] {
        &self.extents[shape as usize * self.dimensions..][..self.dimensions]
    }

    /// The points in a tile.
    pub fn volume(&self, shape: Shape) -> u64 {
        self.volumes[shape as usize]
    }

    /// How many such tiles make the whole.
    pub fn count(&self, shape: Shape) -> u64 {
        self.volume(self.whole() - shape)
    }

    /// Whether a shape has a digit's prime more often than another has.
    #[inline]
    pub fn exceeds(&self, shape: Shape, other: Shape, digit: &Digit) -> bool {
        self.packed[shape as usize] & digit.field > self.packed[other as usize] & digit.field
    }

    /// The product of two shapes, if it divides the whole.
    #[inline]
    pub fn times(&self, shape: Shape, factor: Shape) -> Option<Shape> {
        let room = self.packed[(self.whole() - shape) as usize] | self.spare_bits;
        let fits = (room - self.packed[factor as usize]) & self.spare_bits == self.spare_bits;
        fits.then_some(shape + factor)
    }

    /// A shape with each of a set of dimensions cut to what it has in common with `limit`.
    pub fn clamp(&self, mut shape: Shape, limit: Shape, dimensions: u32) -> Shape {
        for digit in self.digits.iter().filter(|digit| has(dimensions, digit.dimension)) {
            let [own, most] = [shape, limit].map(|each| self.packed[each as usize] & digit.field);
            shape -=
                (own.saturating_sub(most) >> digit.field.trailing_zeros()) as Shape * digit.unit;
        }
        shape
    }

    /// The least common multiple.
    pub fn union(&self, first: Shape, second: Shape) -> Shape {
        first + second - self.clamp(first, second, u32::MAX)
    }

    /// Every divisor of a shape that is 1 outside a set of dimensions, from the point.
    pub fn divisors(&self, shape: Shape, dimensions: u32) -> Vec<Shape> {
        let mut all = vec![0];
        for digit in self.digits.iter().filter(|digit| has(dimensions, digit.dimension)) {
            let most = (self.packed[shape as usize] & digit.field) >> digit.field.trailing_zeros();
            for index in 0..all.len() * most as usize {
                all.push(all[index] + digit.unit);
            }
        }
        all
    }
}
