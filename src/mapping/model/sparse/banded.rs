//! A square matrix with nonzeros only near its diagonal.

use super::occupancy::Tile;

/// The row and column of a tile's first word.
pub type Corner = [i64; 2];

#[derive(Clone, Copy, Debug)]
pub struct Band {
    pub side: i64,
    /// The diagonals on each side of the main one.
    pub width: i64,
}

impl Band {
    fn size(self, tile: Tile) -> [i64; 2] {
        [tile.shape, tile.words / tile.shape].map(|length| length.clamp(1, self.side as u64) as i64)
    }

    pub fn nonzeros(self, [row, column]: Corner, [rows, columns]: [i64; 2]) -> u64 {
        let triangle = |side: i64| side.max(0) * (side + 1) / 2;
        let up_to = |diagonal: i64| {
            let at = diagonal + row - column;
            triangle(at + rows) - triangle(at) - triangle(at + rows - columns)
                + triangle(at - columns)
        };
        (up_to(self.width) - up_to(-self.width - 1)) as u64
    }

    /// Visits (share of all tiles, nonzeros, corner) for the tiles that are not empty.
    ///
    /// As in Timeloop, the rows of tiles where the band is cut short stand for their mirror images
    /// too, and the next row stands for all those between.
    pub fn tiles(self, tile: Tile, mut visit: impl FnMut(f64, u64, Corner)) {
        let size @ [rows, columns] = self.size(tile);
        let (down, across) = (self.side / rows, self.side / columns);
        let cut_short = ((self.width + rows - 1) / rows).min(down / 2);
        for group in 0..=cut_short {
            let alike = if group < cut_short { 2 } else { down - 2 * cut_short };
            let (top, bottom) = (group * rows, (group + 1) * rows - 1);
            // Between these two, every column crosses the band in as many words.
            let level = [top + self.width, bottom - self.width];
            let (level_from, level_to) = (level[0].min(level[1]), level[0].max(level[1]) + 1);
            let mut at = (top - self.width).max(0) / columns;
            let end = across.min((bottom + self.width) / columns + 1);
            while at < end && alike > 0 {
                let is_level = at * columns >= level_from;
                let run = if is_level { (end.min(level_to / columns) - at).max(1) } else { 1 };
                let corner = [top, at * columns];
                let share = (alike * run) as f64 / (down * across) as f64;
                visit(share, self.nonzeros(corner, size), corner);
                at += run;
            }
        }
    }

    /// The share of a tile's parts that are empty.
    pub fn empty_within(self, [row, column]: Corner, tile: Tile, part: Tile) -> f64 {
        let ([rows, columns], [part_rows, part_columns]) = (self.size(tile), self.size(part));
        let (down, across) = ((rows / part_rows).max(1), (columns / part_columns).max(1));
        let crossed = |group: i64| {
            let top = row + group * part_rows - column;
            let first = (top - self.width).div_euclid(part_columns).max(0);
            let last = (top + part_rows - 1 + self.width).div_euclid(part_columns).min(across - 1);
            (last - first + 1).max(0)
        };
        let from = (column - self.width - row).max(0) / part_rows;
        let to = down.min((column + columns + self.width - row).max(0) / part_rows + 1);
        1.0 - (from..to).map(crossed).sum::<i64>() as f64 / (down * across) as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn count(band: Band, [row, column]: Corner, [rows, columns]: [i64; 2]) -> u64 {
        let in_row = |row: i64| {
            (column..column + columns).filter(|at| (at - row).abs() <= band.width).count() as u64
        };
        (row..row + rows).map(in_row).sum()
    }

    fn corners(from: Corner, whole: [i64; 2], size: [i64; 2]) -> Vec<Corner> {
        let starts =
            |axis: usize| (from[axis]..from[axis] + whole[axis]).step_by(size[axis] as usize);
        starts(0).flat_map(|row| starts(1).map(move |column| [row, column])).collect()
    }

    /// The lower bound for sparse designs rests on this.
    #[test]
    fn a_tile_is_empty_no_more_often_than_a_word() {
        for (side, width) in (1..20).flat_map(|side| (0..side).map(move |width| (side, width))) {
            let band = Band { side, width };
            let density = band.nonzeros([0, 0], [side; 2]) as f64 / (side * side) as f64;
            for (rows, columns) in
                (1..=side as u64).flat_map(|x| (1..=side as u64).map(move |y| (x, y)))
            {
                let mut filled = 0.0;
                band.tiles(Tile { words: rows * columns, shape: rows }, |share, _, _| {
                    filled += share
                });
                assert!(filled >= density - 1e-12, "{band:?} {rows} {columns}");
            }
        }
    }

    #[test]
    fn closed_forms_equal_counting_word_by_word() {
        let tile =
            |[rows, columns]: [i64; 2]| Tile { words: (rows * columns) as u64, shape: rows as u64 };
        let lengths = [1, 2, 3, 4, 6, 12, 24];
        for band in [0, 1, 2, 5, 13, 23].map(|width| Band { side: 24, width }) {
            for size in lengths.into_iter().flat_map(|rows| lengths.map(|columns| [rows, columns]))
            {
                let all = corners([0, 0], [24, 24], size);
                let mut shares = vec![0.0; 24 * 24 + 1];
                for &corner in &all {
                    shares[count(band, corner, size) as usize] += 1.0 / all.len() as f64;
                }
                band.tiles(tile(size), |share, nonzeros, corner| {
                    assert_eq!(nonzeros, count(band, corner, size));
                    shares[nonzeros as usize] -= share;
                    for part in [[1, 1], [size[0], 1], [1, size[1]]] {
                        let parts = corners(corner, size, part);
                        let empty = parts.iter().filter(|&&at| count(band, at, part) == 0).count();
                        let fast = band.empty_within(corner, tile(size), tile(part));
                        assert!((fast - empty as f64 / parts.len() as f64).abs() < 1e-12);
                    }
                });
                let lost: f64 =
                    shares.iter().enumerate().map(|(held, share)| held as f64 * share).sum();
                assert!(lost.abs() < 1e-9, "{band:?} {size:?}");
                // One row of tiles stands for the rest exactly if each meets the columns alike.
                if size[0] % size[1] == 0 {
                    assert!(
                        shares[1..].iter().all(|share| share.abs() < 1e-12),
                        "{band:?} {size:?}"
                    );
                }
            }
        }
    }
}
