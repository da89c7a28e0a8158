//! Nonzeros placed at random: the chances of a tile's contents, with no factorials.

/// A chance below e^−45 counts as none.
const NEGLIGIBLE: f64 = 45.0;
/// From here on, two terms of Stirling's series are exact to 1e-10.
const STIRLING_FROM: u64 = 24;
/// How many standard deviations a sum covers on each side of the mean.
const REACH: f64 = 6.0;
/// A wider sum is sampled at this many points of its normal limit.
const MOST_TERMS: u64 = 4096;

/// `nonzeros` of `words` words are not zero, and every placement is as likely.
#[derive(Clone, Copy, Debug)]
pub struct Hypergeometric {
    pub words: u64,
    pub nonzeros: u64,
}

impl Hypergeometric {
    /// The chance that `drawn` of the words are all zero.
    pub fn empty(self, drawn: u64) -> f64 {
        let (few, many) = (drawn.min(self.nonzeros), drawn.max(self.nonzeros));
        let Some(spare) = self.words.checked_sub(few.saturating_add(many)) else { return 0.0 };
        let [words, small, large, rest] = [self.words, few, many, spare].map(|count| count as f64);
        if small * large > NEGLIGIBLE * words {
            return 0.0;
        }
        if few.min(spare) < STIRLING_FROM {
            let ratio = |taken: u64| (self.words - many - taken) as f64 / (words - taken as f64);
            return (0..few).map(ratio).product();
        }
        // The four factorials are paired so that nothing larger than `small` cancels.
        let series = |x: f64| (1.0 - 1.0 / (30.0 * x * x)) / (12.0 * x);
        let logarithm = small * (-large / words).ln_1p()
            + (words - small + 0.5) * (-small / words).ln_1p()
            - (rest + 0.5) * (-small / (words - large)).ln_1p();
        (logarithm + series(words - large) + series(words - small) - series(words) - series(rest))
            .exp()
    }

    /// The mean over the tiles of `tile` words that are not empty of `value(nonzeros, empty)`,
    /// where `empty` is the chance that a part of that tile is empty, for each size in `parts`.
    #[inline]
    pub fn mean<const PARTS: usize>(
        self,
        tile: u64,
        parts: [u64; PARTS],
        value: impl Fn(u64, [f64; PARTS]) -> f64,
    ) -> f64 {
        let [words, nonzeros, size] = [self.words, self.nonzeros, tile].map(|count| count as f64);
        let middle = size * nonzeros / words;
        let deviation =
            (middle * (1.0 - nonzeros / words) * (words - size) / (words - 1.0).max(1.0)).sqrt();
        let reach = REACH * (deviation + 1.0);
        let (least, most) =
            ((tile + self.nonzeros).saturating_sub(self.words).max(1), tile.min(self.nonzeros));
        let [first, last] =
            [middle - reach, middle + reach + 1.0].map(|end| (end as u64).clamp(least, most));
        let empty_with =
            |nonzeros: u64| parts.map(|part| Hypergeometric { words: tile, nonzeros }.empty(part));

        let (mut sum, mut weights) = (0.0, 0.0);
        if last - first > MOST_TERMS {
            for point in 0..MOST_TERMS {
                let away = REACH * ((2 * point + 1) as f64 / MOST_TERMS as f64 - 1.0);
                let held = ((middle + away * deviation + 0.5) as u64).clamp(least, most);
                let weight = (-away * away / 2.0).exp();
                sum += weight * value(held, empty_with(held));
                weights += weight;
            }
            return sum / weights;
        }
        let (mut weight, mut empty) = (1.0, empty_with(first));
        let mut zeros_outside = (self.words + first - self.nonzeros - tile) as f64;
        let (mut held, mut zeros, mut outside) =
            (first as f64, (tile - first) as f64, (self.nonzeros - first) as f64);
        for count in first..=last {
            sum += weight * value(count, empty);
            weights += weight;
            (held, zeros_outside) = (held + 1.0, zeros_outside + 1.0);
            weight *= outside * zeros / (held * zeros_outside);
            for (empty, part) in empty.iter_mut().zip(parts) {
                // A lone word's chance is taken afresh, since rounding up shows its last bit.
                *empty = match part {
                    1 => (zeros - 1.0) / size,
                    _ if *empty < 1e-20 => 0.0,
                    _ => *empty * ((zeros - part as f64) / zeros),
                };
            }
            (zeros, outside) = (zeros - 1.0, outside - 1.0);
        }
        sum / weights
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The chance of each count of nonzeros in a tile, drawing its words one at a time.
    fn draw(distribution: Hypergeometric, tile: u64) -> Vec<f64> {
        let mut chances = vec![1.0];
        for drawn in 0..tile {
            let mut next = vec![0.0; chances.len() + 1];
            for (held, chance) in chances.iter().enumerate().filter(|each| *each.1 > 0.0) {
                let hit = (distribution.nonzeros - held as u64) as f64
                    / (distribution.words - drawn) as f64;
                next[held] += chance * (1.0 - hit);
                next[held + 1] += chance * hit;
            }
            chances = next;
        }
        chances
    }

    fn all_zero(distribution: Hypergeometric, drawn: u64) -> f64 {
        (0..drawn)
            .map(|at| {
                (1.0 - distribution.nonzeros as f64 / (distribution.words - at) as f64).max(0.0)
            })
            .product()
    }

    #[test]
    fn closed_forms_equal_drawing_word_by_word() {
        for words in [1_u64, 7, 64, 900, 40_000, 1 << 40] {
            for share in [1e-3, 0.04, 0.5, 0.97, 1.0] {
                let distribution =
                    Hypergeometric { words, nonzeros: (words as f64 * share).ceil() as u64 };
                for tile in [1, 6, 30, 64, 400].into_iter().filter(|&tile| tile <= words) {
                    let chances = draw(distribution, tile);
                    assert!(
                        (distribution.empty(tile) - chances[0]).abs() < 1e-9,
                        "{distribution:?} {tile}"
                    );
                    let part = tile.div_ceil(3);
                    let value = |held: u64, empty: f64| held.div_ceil(4) as f64 * (1.0 - empty);
                    let term = |held: u64| {
                        let empty = all_zero(Hypergeometric { words: tile, nonzeros: held }, part);
                        chances[held as usize] * value(held, empty)
                    };
                    let literal = (1..=tile).map(term).sum::<f64>() / (1.0 - chances[0]);
                    let fast = distribution.mean(tile, [part], |held, [empty]| value(held, empty));
                    assert!((fast / literal - 1.0).abs() < 1e-7, "{distribution:?} {tile}");
                }
            }
        }
    }

    #[test]
    fn a_sampled_sum_has_the_true_mean_and_variance() {
        let (distribution, tile) = (Hypergeometric { words: 1 << 40, nonzeros: 1 << 38 }, 1 << 30);
        let (middle, variance) = (2_f64.powi(28), 2_f64.powi(28) * 0.75 * 1023.0 / 1024.0);
        assert!((distribution.mean(tile, [], |held, []| held as f64) / middle - 1.0).abs() < 1e-8);
        let spread = distribution.mean(tile, [], |held, []| (held as f64 - middle).powi(2));
        assert!((spread / variance - 1.0).abs() < 1e-4);
    }
}
