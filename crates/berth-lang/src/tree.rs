//! The one walk that written and compiled statements and schedules share.

/// Every node of a block and of the blocks inside it, in the order written.
pub(crate) fn preorder<T>(block: &[T], blocks: impl Fn(&T) -> [&[T]; 2]) -> impl Iterator<Item = &T> {
    let mut open = vec![block.iter()];
    std::iter::from_fn(move || {
        loop {
            match open.last_mut()?.next() {
                Some(node) => {
                    open.extend(
                        blocks(node).into_iter().rev().filter(|inner| !inner.is_empty()).map(<[T]>::iter),
                    );
                    return Some(node);
                }
                None => drop(open.pop()),
            }
        }
    })
}
