//! Heights that no plan can beat.

use super::antichain;
use super::shapes::{Shapes, gcd, round_up, sections, totals};

/// The pieces in use together at the fullest moment.
pub(crate) fn peak(shapes: &Shapes) -> Vec<usize> {
    let bytes = |piece: usize| shapes.pieces[piece].to - shapes.pieces[piece].from;
    if let Some(together) = shapes.is_concurrent().then(|| antichain::heaviest(shapes)).flatten() {
        return together;
    }
    let mut together = fullest(shapes, |piece| shapes.pieces[piece].upper, bytes);
    if shapes.is_concurrent() {
        // Streams may drift apart, so pieces that never meet in launch order can join a peak.
        let mut loose = fullest(shapes, |piece| shapes.pieces[piece].horizon, bytes);
        loose.sort_by_key(|&piece| -bytes(piece));
        together = [together, Vec::new()]
            .into_iter()
            .map(|mut clique| {
                for &piece in loose.iter().take(MOST_JOINERS) {
                    if clique.iter().all(|&member| member != piece && shapes.meet(member, piece)) {
                        clique.push(piece);
                    }
                }
                clique
            })
            .max_by_key(|clique| clique.iter().map(|&piece| bytes(piece)).sum::<i64>())
            .unwrap_or_default();
    }
    together
}

/// Keeps the quadratic search for a peak across streams short.
const MOST_JOINERS: usize = 2000;

fn fullest(
    shapes: &Shapes,
    end: impl Fn(usize) -> i64,
    bytes: impl Fn(usize) -> i64,
) -> Vec<usize> {
    let all = 0..shapes.pieces.len();
    let (ranges, count) = sections(all.clone().map(|piece| shapes.pieces[piece].lower..end(piece)));
    let load = totals(count, all.clone().map(|piece| (ranges[piece].clone(), bytes(piece))));
    let section = (0..count).rev().max_by_key(|&section| load[section]).unwrap_or(0);
    all.filter(|&piece| ranges[piece].contains(&section)).collect()
}

/// The bytes at the peak, with the padding that a shared alignment forces, or the top of the highest item.
pub(crate) fn lower_bound(shapes: &Shapes) -> i64 {
    let bytes = |piece: usize| shapes.pieces[piece].to - shapes.pieces[piece].from;
    let mut bound = peak(shapes).into_iter().map(bytes).sum();
    let starts = shapes.pieces.iter().map(|piece| piece.from);
    let grain = shapes.items.iter().map(|item| item.alignment).chain(starts).fold(0, gcd);
    if grain > 1 {
        let padded = |piece| round_up(bytes(piece), grain);
        let together = fullest(shapes, |piece| shapes.pieces[piece].upper, padded);
        // Only the topmost goes without its padding.
        let spared = together.iter().map(|&piece| padded(piece) - bytes(piece)).max().unwrap_or(0);
        bound = i64::max(bound, together.into_iter().map(padded).sum::<i64>() - spared);
    }
    shapes.items.iter().map(|item| item.fixed.unwrap_or(0) + item.size).fold(bound, i64::max)
}
