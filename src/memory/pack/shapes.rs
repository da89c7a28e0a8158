//! One arena's problem with the names taken out: rigid items, made of rectangles in time and address.

use std::ops::Range;

/// All sizes, paddings and fixed offsets of a problem add up to no more, so sums cannot overflow.
pub(crate) const MAX_BYTES: i64 = 1 << 60;

/// Something that gets one offset: a buffer, or a contiguous group of tensors.
#[derive(Clone, Debug)]
pub(crate) struct Item {
    pub size: i64,
    pub alignment: i64,
    pub fixed: Option<i64>,
    pub hint: Option<i64>,
}

impl Item {
    /// The lowest offset at or above `floor` that the alignment allows.
    pub fn aligned(&self, floor: i64) -> i64 {
        round_up(floor, self.alignment)
    }
}

/// The bytes `from..to` of an item, in use during `lower..upper`. Never empty.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Piece {
    pub lower: i64,
    pub upper: i64,
    /// From this time on the piece is free on every stream. Equals `upper` with one stream.
    pub horizon: i64,
    pub from: i64,
    pub to: i64,
    /// The stream that first writes it.
    pub stream: usize,
}

impl Piece {
    pub fn new(time: Range<i64>, bytes: Range<i64>) -> Self {
        Self {
            lower: time.start,
            upper: time.end,
            horizon: time.end,
            from: bytes.start,
            to: bytes.end,
            stream: 0,
        }
    }
}

/// Items to pack. Those with pieces that meet in time must not meet in address.
#[derive(Clone, Debug, Default)]
pub(crate) struct Shapes {
    pub items: Vec<Item>,
    pub pieces: Vec<Piece>,
    /// The item of each piece, ascending.
    pub owner: Vec<usize>,
    piece_end: Vec<usize>,
    /// 0 when time is one line.
    streams: usize,
    /// For each piece and stream, the time from which that stream may reuse the piece's bytes.
    free_from: Vec<i64>,
}

impl Shapes {
    pub fn with_streams(streams: usize) -> Self {
        Self { streams, ..Self::default() }
    }

    /// Adds an item; its pieces follow through [`Self::add_piece`].
    pub fn add_item(&mut self, item: Item) {
        self.items.push(item);
        self.piece_end.push(self.pieces.len());
    }

    /// Adds a piece to the last item. `free_from` has a time for each stream.
    pub fn add_piece(&mut self, piece: Piece, free_from: &[i64]) {
        let item = self.items.len() - 1;
        self.pieces.push(piece);
        self.owner.push(item);
        self.piece_end[item] += 1;
        self.free_from.extend_from_slice(&free_from[..self.streams]);
    }

    pub fn piece_range(&self, item: usize) -> Range<usize> {
        item.checked_sub(1).map_or(0, |before| self.piece_end[before])..self.piece_end[item]
    }

    pub fn pieces_of(&self, item: usize) -> &[Piece] {
        &self.pieces[self.piece_range(item)]
    }

    /// The given items alone.
    pub fn subset(&self, items: &[usize]) -> Self {
        let mut subset = Self::with_streams(self.streams);
        for &item in items {
            subset.add_item(self.items[item].clone());
            for piece in self.piece_range(item) {
                subset.add_piece(self.pieces[piece], &self.free_from[piece * self.streams..]);
            }
        }
        subset
    }

    /// Whether two pieces may be in use at once.
    pub fn meet(&self, a: usize, b: usize) -> bool {
        let (early, late) =
            if self.pieces[a].lower <= self.pieces[b].lower { (a, b) } else { (b, a) };
        let Piece { lower, stream, .. } = self.pieces[late];
        lower < self.pieces[early].upper
            || (self.streams > 0 && lower < self.free_from[early * self.streams + stream])
    }

    /// The time from which a piece that `stream` writes may take this one's bytes.
    pub fn free_from(&self, piece: usize, stream: usize) -> i64 {
        self.pieces[piece].upper.max(self.free_from[piece * self.streams + stream])
    }

    /// The time outside which an item meets nothing; `None` if it is never in use.
    pub fn reach(&self, item: usize) -> Option<Range<i64>> {
        let pieces = self.pieces_of(item).iter();
        Some(
            pieces.clone().map(|piece| piece.lower).min()?
                ..pieces.map(|piece| piece.horizon).max()?,
        )
    }

    /// Whether some piece's lifetime depends on the stream that looks at it.
    pub fn is_concurrent(&self) -> bool {
        self.pieces.iter().any(|piece| piece.horizon != piece.upper)
    }

    /// Whether some item at times uses only a part of its bytes, so that items can interlock.
    pub fn has_windows(&self) -> bool {
        self.pieces
            .iter()
            .zip(&self.owner)
            .any(|(piece, &item)| piece.to - piece.from != self.items[item].size)
    }

    /// Whether every item is one plain rectangle.
    pub fn is_rectangular(&self) -> bool {
        self.pieces.len() == self.items.len() && !self.is_concurrent() && !self.has_windows()
    }

    pub fn height(&self, offsets: &[i64]) -> i64 {
        self.items.iter().zip(offsets).map(|(item, offset)| offset + item.size).max().unwrap_or(0)
    }

    /// A number that divides the height of every plan in which nothing can move down.
    pub fn unit(&self) -> i64 {
        let edges = self.pieces.iter().flat_map(|piece| [piece.from, piece.to]);
        let items = self.items.iter().flat_map(|item| {
            [
                item.size,
                item.fixed.unwrap_or(0),
                if item.alignment > 1 { item.alignment } else { 0 },
            ]
        });
        edges.chain(items).fold(0, gcd).max(1)
    }
}

pub(crate) fn gcd(a: i64, b: i64) -> i64 {
    if a == 0 { b } else { gcd(b % a, a) }
}

pub(crate) fn round_up(value: i64, multiple: i64) -> i64 {
    if multiple == 1 { value } else { (value + multiple - 1) / multiple * multiple }
}

/// Cuts time into as few sections as keep the same intervals meeting.
/// Returns each interval as a range of sections, and their number.
pub(crate) fn sections(intervals: impl Iterator<Item = Range<i64>>) -> (Vec<Range<usize>>, usize) {
    let mut events: Vec<(i64, bool, u32)> = intervals
        .zip(0..)
        .flat_map(|(time, index)| [(time.start, true, index), (time.end, false, index)])
        .collect();
    events.sort_unstable();
    let mut ranges = vec![0..0; events.len() / 2];
    let (mut count, mut growing) = (0, false);
    for (_, starts, index) in events {
        if starts {
            ranges[index as usize].start = count;
        } else {
            count += usize::from(growing);
            ranges[index as usize].end = count;
        }
        growing = starts;
    }
    (ranges, count)
}

/// The sum, in each of `count` sections, of the amounts whose range covers it.
pub(crate) fn totals(count: usize, amounts: impl Iterator<Item = (Range<usize>, i64)>) -> Vec<i64> {
    let mut total = vec![0; count + 1];
    for (range, amount) in amounts {
        total[range.start] += amount;
        total[range.end] -= amount;
    }
    for section in 1..=count {
        total[section] += total[section - 1];
    }
    total.truncate(count);
    total
}
