//! The canonical numbering and naming of a module: the one that reading its text gives.

use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{EntityRef, PrimaryMap, SecondaryMap};
use hashbrown::HashSet;

use crate::text::{is_bare_name, is_name};
use crate::{Block, FuncKind, Function, Module, Names, Shape, ShapeData, Shapes, Token, Type, Value, Values};

impl Function {
    /// Renumbers the values: variables in the order of their definitions, then one literal for each
    /// use. Ids that nothing mentions are dropped.
    ///
    /// # Panics
    /// If it mentions a value that is none of its [`Self::values`].
    pub fn compact(&mut self) {
        let old = std::mem::take(&mut self.values);
        let new = &mut self.values;
        new.reserve(old.len());
        let mut ids = vec![PackedOption::<Value>::default(); old.len()];
        let mut renumber = |value: Value| match ids[value.index()].expand() {
            Some(id) => id,
            None => {
                let id = new.import(&old, value);
                if !old.is_literal(value) {
                    ids[value.index()] = id.into();
                }
                id
            }
        };
        self.params.iter_mut().for_each(|param| *param = renumber(*param));
        self.blocks.values_mut().for_each(|block| block.map_defs(&mut renumber));
        self.blocks.values_mut().for_each(|block| block.map_uses(&mut renumber));
    }
}

impl Module {
    /// Numbers values, shapes and tokens by first mention. The module must be valid.
    pub(crate) fn renumber(&mut self) {
        let (old_shapes, old_tokens) = (std::mem::take(&mut self.shapes), std::mem::take(&mut self.tokens));
        let mut shapes = ShapeCopy { old: &old_shapes, new: &mut self.shapes, ids: SecondaryMap::new() };
        let mut token_ids = SecondaryMap::<Token, Option<Token>>::new();
        let tokens: &mut PrimaryMap<Token, String> = &mut self.tokens;
        let mut token = |id: &mut Token| {
            *id = *token_ids[*id].get_or_insert_with(|| tokens.push(old_tokens[*id].clone()))
        };
        for func in self.funcs.values_mut() {
            func.compact();
            for value in func.values.keys() {
                if let Type::Ref(shape) = func.values.ty(value) {
                    func.values.set_type(value, Type::Ref(shapes.copy(shape)));
                }
            }
            for block in func.blocks.values_mut() {
                block.resume.iter_mut().for_each(&mut token);
                block.term.token_mut().into_iter().for_each(&mut token);
            }
        }
    }

    /// A renumbered copy in which every variable and block has a distinct name that can be spelt.
    pub(crate) fn canonical(&self) -> Self {
        let mut module = self.clone();
        module.renumber();
        for func in module.funcs.values_mut() {
            let Function { values, labels, blocks, kind, .. } = func;
            // The text gives an extern's parameters no names.
            let named =
                |values: &Values, value| *kind != FuncKind::Extern && values.constant(value).is_none();
            values.names =
                distinct(values.keys().filter(|&value| named(values, value)), &values.names, "", is_name);
            *labels = distinct::<Block>(blocks.keys(), labels, "b", is_bare_name);
        }
        module
    }
}

struct ShapeCopy<'a> {
    old: &'a Shapes,
    new: &'a mut Shapes,
    ids: SecondaryMap<Shape, Option<Shape>>,
}

impl ShapeCopy<'_> {
    // The nesting limit bounds this recursion.
    fn copy(&mut self, shape: Shape) -> Shape {
        if let Some(id) = self.ids[shape] {
            return id;
        }
        let data = match self.old.data(shape) {
            ShapeData::Scalar(_) => return shape,
            ShapeData::Frame(coro) => return self.new.frame(*coro, self.old.coro_name(*coro)),
            ShapeData::Array(len, element) => ShapeData::Array(*len, self.copy(*element)),
            ShapeData::Struct(fields) => {
                ShapeData::Struct(fields.iter().map(|&field| self.copy(field)).collect())
            }
        };
        let id = self.new.intern(data).expect("the same shape was accepted before");
        *self.ids[shape].insert(id)
    }
}

/// Keeps the first use of each valid name, and numbers the rest.
fn distinct<K: EntityRef>(
    ids: impl Iterator<Item = K>,
    wishes: &Names<K>,
    prefix: &str,
    valid: fn(&str) -> bool,
) -> Names<K> {
    let wish = |id| wishes.get(id).filter(|name| valid(name));
    let ids: Vec<K> = ids.collect();
    let mut taken = HashSet::new();
    let mut names = Names::default();
    for &id in &ids {
        if let Some(name) = wish(id).filter(|&name| taken.insert(name)) {
            names.set(id, name);
        }
    }
    for id in ids {
        if names.get(id).is_none() {
            // Ending in the id keeps made-up names apart from each other.
            let mut stem = wish(id).map_or(prefix.to_owned(), |name| format!("{name}."));
            while taken.contains(format!("{stem}{}", id.index()).as_str()) {
                stem.push('_');
            }
            names.set(id, &format!("{stem}{}", id.index()));
        }
    }
    names
}
