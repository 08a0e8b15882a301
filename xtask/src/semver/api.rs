//! A crate's API in rustdoc's JSON, as far as the names at its root.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;
use tempfile::NamedTempFile;

/// `index` has the crate's own items by id, and `paths` the defining path of every item that it mentions.
#[derive(Clone)]
pub(super) struct Api(Value);

impl Api {
    /// Reads what `cargo doc` wrote to `target` for the crate `name`.
    pub(super) fn load(target: &Path, name: &str) -> Result<Self> {
        let file = target.join(format!("doc/{}.json", name.replace('-', "_")));
        let json = fs::read(&file).with_context(|| format!("cannot read {}", file.display()))?;
        Ok(Self(serde_json::from_slice(&json)?))
    }

    pub(super) fn to_file(&self) -> Result<NamedTempFile> {
        let file = NamedTempFile::new()?;
        fs::write(&file, serde_json::to_vec(&self.0)?)?;
        Ok(file)
    }

    /// The public names at the root.
    pub(super) fn names(&self) -> BTreeSet<String> {
        self.public_items().map(|item| name_of(item).into()).collect()
    }

    /// Those that name an item of another crate, each with that crate.
    pub(super) fn re_exports(&self) -> BTreeMap<String, String> {
        let home = |item: &Value| {
            let target = &self.0["paths"][item["inner"]["use"]["id"].to_string()];
            target["path"][0].as_str().filter(|_| target["crate_id"] != 0)
        };
        self.public_items().filter_map(|item| Some((name_of(item).into(), home(item)?.into()))).collect()
    }

    /// The API with only the names at the root that `keeps` accepts.
    pub(super) fn retain(mut self, keeps: impl Fn(&str) -> bool) -> Self {
        let kept = self.root_ids().filter(|id| keeps(name_of(self.item(id)))).cloned().collect();
        self.root_mut()["inner"]["module"]["items"] = kept;
        self
    }

    /// The same API, as that of the crate `name`.
    pub(super) fn rename(mut self, name: &str) -> Self {
        self.root_mut()["name"] = name.into();
        self
    }

    fn item(&self, id: &Value) -> &Value {
        &self.0["index"][id.to_string()]
    }

    fn root_mut(&mut self) -> &mut Value {
        let id = self.0["root"].to_string();
        &mut self.0["index"][id]
    }

    fn root_ids(&self) -> impl Iterator<Item = &Value> {
        self.item(&self.0["root"])["inner"]["module"]["items"].as_array().into_iter().flatten()
    }

    fn public_items(&self) -> impl Iterator<Item = &Value> {
        self.root_ids().map(|id| self.item(id)).filter(|item| item["visibility"] == "public")
    }
}

/// The name that `item` defines or imports.
fn name_of(item: &Value) -> &str {
    item["name"].as_str().or(item["inner"]["use"]["name"].as_str()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn re_exports_of_other_crates_are_told_from_the_crates_own_items() {
        let api = Api(serde_json::json!({
            "root": 0,
            "index": {
                "0": {"name": "layout", "inner": {"module": {"items": [1, 2, 3, 4]}}},
                "1": {"name": "check", "visibility": "public", "inner": {"function": {}}},
                "2": {"visibility": "public", "inner": {"use": {"name": "Layout", "id": 8}}},
                "3": {"visibility": "public", "inner": {"use": {"name": "Field", "id": 9}}},
                "4": {"name": "homes", "visibility": "crate", "inner": {"module": {}}},
            },
            "paths": {
                "8": {"crate_id": 0, "path": ["layout", "homes", "Layout"]},
                "9": {"crate_id": 5, "path": ["abi", "field", "Field"]},
            },
        }));
        assert!(api.names().iter().eq(["Field", "Layout", "check"]));
        assert_eq!(api.re_exports(), [("Field".into(), "abi".into())].into());
        assert!(api.retain(|name| name != "Field").names().iter().eq(["Layout", "check"]));
    }
}
