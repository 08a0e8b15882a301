//! Regions: a block together with the blocks that it dominates with no suspension point in between.
//!
//! They are an estimate in deep loop nests, so they only guide rewrites that are right in any case.

use xir_core::Block;
use xir_core::cfg::Cfg;

use crate::draft::Draft;

/// Each sweep finds the suspension points in one more level of loops.
const MAX_SWEEPS: usize = 4;

pub(crate) struct Regions {
    pub(crate) cfg: Cfg,
    /// By rank in reverse postorder, the rank of the first block of the region.
    heads: Vec<u32>,
}

impl Regions {
    pub(crate) fn new(draft: &Draft) -> Self {
        let cfg = Cfg::of(&draft.func);
        let preds = |block| cfg.preds(block).iter().filter_map(|&pred| cfg.rank(pred));
        let follows_point =
            |&block: &Block| cfg.preds(block).iter().any(|&pred| draft.origins[pred].is_point);
        let (mut is_head, mut heads): (Vec<_>, _) =
            (cfg.rpo().iter().map(follows_point).collect(), Vec::new());
        for _ in 0..MAX_SWEEPS {
            heads.clear();
            for (&block, rank) in cfg.rpo().iter().zip(0..) {
                let mut before = preds(block).filter_map(|pred| heads.get(pred as usize).copied());
                let head =
                    before.next().filter(|&head| !is_head[rank as usize] && before.all(|it| it == head));
                heads.push(head.unwrap_or(rank));
            }
            let mut changed = false;
            for (rank, &block) in cfg.rpo().iter().enumerate() {
                if preds(block).any(|pred| pred as usize >= rank && heads[pred as usize] != heads[rank]) {
                    changed |= !std::mem::replace(&mut is_head[rank], true);
                }
            }
            if !changed {
                break;
            }
        }
        Self { cfg, heads }
    }

    /// The rank of the first block of the region that holds the block at `rank`.
    pub(crate) fn head(&self, rank: u32) -> u32 {
        self.heads[rank as usize]
    }

    /// The blocks in reverse postorder, each with its rank.
    pub(crate) fn blocks(&self) -> impl DoubleEndedIterator<Item = (u32, Block)> {
        self.cfg.rpo().iter().enumerate().map(|(rank, &block)| (rank as u32, block))
    }
}
