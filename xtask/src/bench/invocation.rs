//! One run of a program, as the options of `xirc run` describe it.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use xir_core::{Const, Func, Scalar, Type, Verified};

/// A value, so many times.
type Run = (Const, u64);

pub(super) enum Argument {
    Instance(Scalar),
    Scalar(Const),
    Buffer { name: String, element: Scalar, runs: Vec<Run> },
}

pub(super) struct Invocation {
    pub(super) module: Verified,
    pub(super) root: Func,
    options: Vec<String>,
    pub(super) instances: Option<u64>,
    pub(super) args: Vec<Argument>,
    /// The values of each `--ext`, by name.
    pub(super) scripts: BTreeMap<String, String>,
}

impl Invocation {
    /// Reads the `options` of `xirc run`.
    pub(super) fn parse(module: Verified, options: &str) -> Result<Self> {
        let options: Vec<_> =
            options.split_whitespace().map(|word| word.trim_matches(['\'', '"']).to_owned()).collect();
        let (mut entry, mut instances, mut texts) = ("main", None, Vec::new());
        let mut scripts = BTreeMap::new();
        let mut words =
            options.iter().flat_map(|word| word.splitn(if word.starts_with("--") { 2 } else { 1 }, '='));
        while let Some(option) = words.next() {
            let mut value = || words.next().with_context(|| format!("{option} needs a value"));
            match option {
                "--quiet" => {}
                "--entry" => entry = value()?,
                "--instances" => instances = Some(value()?.parse()?),
                "--arg" => texts.push(value()?),
                "--ext" => {
                    let (name, list) = value()?.split_once('=').context("--ext needs NAME=V,...")?;
                    scripts.insert(name.to_owned(), list.to_owned());
                }
                // These change how we run, but not what the run does.
                "--scheduler" | "--layout" | "--threads" => _ = value()?,
                _ => bail!("LLVM's host has no option {option}"),
            }
        }
        let root = module.func(entry).with_context(|| format!("there is no @{entry}"))?;
        let (func, numbered) = (&module.funcs[root], usize::from(instances.is_some()));
        ensure!(texts.len() + numbered == func.params.len(), "@{entry} has {} parameters", func.params.len());
        let texts = std::iter::repeat_n(None, numbered).chain(texts.into_iter().map(Some));
        let args = func.params.iter().zip(texts).map(|(&param, text)| match (func.values.ty(param), text) {
            (Type::Scalar(ty), None) => Ok(Argument::Instance(ty)),
            (Type::Scalar(ty), Some(text)) => Ok(Argument::Scalar(Const::parse(ty, text)?)),
            (Type::Buf(element), Some(text)) => Ok(Argument::Buffer {
                name: func.show(param).to_string().split_off(1),
                element,
                runs: runs(element, text)?,
            }),
            _ => bail!("{} cannot be given", func.show(param)),
        });
        let args = args.collect::<Result<_>>()?;
        Ok(Self { module, root, options, instances, args, scripts })
    }

    pub(super) fn entry(&self) -> &str {
        &self.module.funcs[self.root].name
    }

    /// The options for `xirc run`, which is always quiet.
    pub(super) fn options(&self) -> impl Iterator<Item = &str> {
        self.options.iter().map(String::as_str).filter(|&option| option != "--quiet").chain(["--quiet"])
    }
}

fn runs(element: Scalar, text: &str) -> Result<Vec<Run>> {
    let items =
        text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).context("a buffer must be a list")?;
    let run = |item: &str| {
        let (value, count) = item.split_once('*').unwrap_or((item, "1"));
        Ok((Const::parse(element, value)?, count.parse()?))
    };
    items.split_terminator(',').map(run).collect()
}
