//! Union-find.

/// The part of each of `len` items once each of `pairs` shares one, and how many parts there are.
pub(super) fn partition(len: usize, pairs: impl Iterator<Item = (usize, usize)>) -> (Vec<u32>, usize) {
    // A parent is never greater than its child.
    let mut parent: Vec<u32> = (0..len as u32).collect();
    let find = |parent: &mut [u32], mut at: usize| {
        while parent[at] as usize != at {
            parent[at] = parent[parent[at] as usize];
            at = parent[at] as usize;
        }
        at
    };
    for (a, b) in pairs {
        let (a, b) = (find(&mut parent, a), find(&mut parent, b));
        parent[a.max(b)] = a.min(b) as u32;
    }
    let mut count = 0;
    for at in 0..parent.len() {
        let is_root = parent[at] as usize == at;
        parent[at] = if is_root { count } else { parent[parent[at] as usize] };
        count += u32::from(is_root);
    }
    (parent, count as usize)
}
