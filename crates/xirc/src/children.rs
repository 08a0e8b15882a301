//! The stages that lowering runs on each child.

use coro_lower::{SplitResult, Splitter};
use frame_layout::Layout;
use xir_core::{Func, Module, Verified};

use crate::{Options, Pipeline, Stage};

/// Splits children with a pipeline of their own, and keeps their layouts and what is to be dumped.
pub(crate) struct ChildStages {
    pipeline: Pipeline,
    dumps_passes: bool,
    pub(crate) layouts: Vec<Layout>,
    pub(crate) dumps: Vec<(Stage, String)>,
}

impl ChildStages {
    /// A child has one frame to a tile and is never fused, whatever the `root`'s options say.
    pub(crate) fn new(root: &Options) -> Self {
        let options = Options { analysis: root.analysis.clone(), ..Options::default() };
        let dumps_passes = root.dump.contains(&Stage::Lower);
        Self { pipeline: Pipeline::new(options), dumps_passes, layouts: Vec::new(), dumps: Vec::new() }
    }
}

impl Splitter for ChildStages {
    fn split_child(&mut self, module: &Verified, root: Func) -> SplitResult {
        let child = self.pipeline.split_lowered(module, root)?;
        self.layouts.push(child.layout);
        Ok(child.split.into_parts())
    }

    fn after_pass(&mut self, pass: &'static str, module: &Module, _root: Func) {
        if self.dumps_passes {
            let text =
                module.clone().verify().map_or_else(|errors| errors.to_string(), |module| module.to_string());
            self.dumps.push((Stage::Lower, format!("; pass {pass}\n{text}")));
        }
    }
}
