//! Several traces as one.

use crate::{Prefixes, Trace, Turn};

impl Trace {
    /// The requests of all the parts at their own times, in order of arrival. Sessions stay apart, no part shares
    /// a prefix with another, and what a part leaves out of its figures stays out.
    ///
    /// Beside the trace, it gives for each request its index among the parts' requests laid end to end.
    pub fn merge(parts: &[&Self]) -> (Self, Vec<usize>) {
        let mut merged = Self::default();
        let any = |has: fn(&Self) -> bool| parts.iter().any(|part| has(part));
        let (has_turns, has_classes) = (any(|part| part.turns.is_some()), any(|part| part.classes.is_some()));
        let (has_prefixes, counts_a_part) =
            (any(Self::shares_prefixes), any(|part| !part.counts_everything()));
        for part in parts {
            let (offset, indices) = (merged.requests.len() as u32, 0..part.requests.len());
            merged.requests.extend(&part.requests);
            if has_turns {
                merged.turns.get_or_insert_default().extend(part.turns_moved_by(offset));
            }
            if has_classes {
                merged
                    .classes
                    .get_or_insert_default()
                    .extend(indices.clone().map(|index| part.class_of(index)));
            }
            if counts_a_part {
                let range = part.counted_range();
                let counts = |index| range.contains(&index) && part.may_count(index);
                merged.counted.get_or_insert_default().extend(indices.clone().map(counts));
            }
            if has_prefixes {
                let all: &mut Prefixes = merged.stated_prefixes.get_or_insert_default();
                all.append(part.prefixes(None).as_ref(), indices.len());
            }
        }
        let order = merged.order_of_arrival();
        (merged.select(order.iter().copied()), order)
    }

    /// The turns as they are when `offset` requests stand before them. A session takes the index of its first
    /// request as its number, which no session of another part has.
    fn turns_moved_by(&self, offset: u32) -> Vec<Turn> {
        let mut moved = vec![Turn::default(); self.requests.len()];
        for session in self.sessions().iter() {
            for &request in session {
                let turn = self.turns.as_ref().map_or_else(Turn::default, |turns| turns[request as usize]);
                let [follows, awaited_by] = [turn.follows, turn.awaited_by].map(|link| Some(link? + offset));
                moved[request as usize] = Turn { session: session[0] + offset, follows, awaited_by, ..turn };
            }
        }
        moved
    }
}
