//! Finds which source files of a crate import which others.
//!
//! It reads tokens, so comments and strings do not count, and the bodies of macros do. A path is
//! followed through every re-export to the file that defines its item.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// The names between the `::`s of a path.
pub type Segments = Vec<String>;

/// The keywords that come before the name of a new item.
const DEFINERS: [&str; 8] = ["const", "enum", "fn", "static", "struct", "trait", "type", "union"];

/// One file's mention of an item that another file defines.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Import {
    pub from: PathBuf,
    pub to: PathBuf,
    /// The item's name where it is defined.
    pub item: String,
}

/// A module, which is a file or an inline `mod` block.
#[derive(Default)]
pub struct Module {
    /// The file that holds the module's text.
    pub file: PathBuf,
    /// Every path in the module's code and private `use` declarations.
    pub mentions: BTreeSet<Segments>,
    /// Every path in its `pub use` declarations.
    pub reexports: BTreeSet<Segments>,
    /// The folder that holds the files of its submodules.
    folder: PathBuf,
    /// An index into `Crate::modules`, like the values of `children`. The root is its own parent.
    parent: usize,
    children: BTreeMap<String, usize>,
    /// The names of the items that it defines, except those that macros write.
    defined: BTreeSet<String>,
    /// The path that each name from a `use` stands for.
    aliases: BTreeMap<String, Segments>,
    /// The paths before each `::*`.
    globs: Vec<Segments>,
}

/// What a path names.
enum Target {
    Module(usize),
    /// An item's module and name.
    Item(usize, String),
}

/// The modules of one crate. The first is the root.
pub struct Crate {
    pub modules: Vec<Module>,
}

impl Crate {
    /// Reads the crate whose lib.rs or main.rs is `root`.
    pub fn read(root: &Path) -> Self {
        let folder = root.parent().unwrap().into();
        let mut this =
            Self { modules: vec![Module { file: root.into(), folder, ..Default::default() }] };
        this.scan(0, tokens_of(root), true);
        this
    }

    /// Every import of one file by another. To re-export a submodule's item is not to import it.
    pub fn imports(&self) -> BTreeSet<Import> {
        let mut imports = BTreeSet::new();
        for (index, module) in self.modules.iter().enumerate() {
            for path in module.mentions.union(&module.reexports) {
                let Some(Target::Item(owner, item)) = self.resolve(index, path, &mut Vec::new())
                else {
                    continue;
                };
                let owner = &self.modules[owner];
                let is_handed_up =
                    !module.mentions.contains(path) && owner.file.starts_with(&module.folder);
                if owner.file != module.file && !is_handed_up {
                    imports.insert(Import {
                        from: module.file.clone(),
                        to: owner.file.clone(),
                        item,
                    });
                }
            }
        }
        imports
    }

    /// Records what `tokens` define and mention. `is_top` is false inside an item's body.
    fn scan(&mut self, module: usize, tokens: TokenStream, is_top: bool) {
        let tokens = Vec::from_iter(tokens);
        let (mut at, mut item_start) = (0, 0);
        while let Some(token) = tokens.get(at) {
            // The item's attributes, visibility and keywords so far.
            let before = &tokens[item_start..at];
            let follows = |text| before.last().is_some_and(|last| is(last, text));
            at += 1;
            match (token, tokens.get(at)) {
                (TokenTree::Group(group), _) => self.scan(module, group.stream(), false),
                (_, Some(TokenTree::Ident(name))) if is(token, "mod") => {
                    self.add_child(module, name.to_string(), before, &tokens[at + 1]);
                    at += 2;
                }
                (_, Some(next)) if is(token, "use") && !is(next, "<") => {
                    let len = tokens[at..].iter().take_while(|token| !is(token, ";")).count();
                    let is_public = before.iter().any(|token| is(token, "pub"));
                    self.modules[module].add_use(&[], &tokens[at..at + len], is_public);
                    at += len;
                }
                (_, Some(next)) if is(token, "macro_rules") && is(next, "!") => {
                    let name = tokens[at + 1].to_string();
                    if before.iter().any(|token| is(token, "[macro_export]")) {
                        let path = self.path_of(module).into_iter().chain([name.clone()]).collect();
                        self.modules[0].aliases.insert(name.clone(), path);
                    }
                    self.modules[module].defined.insert(name);
                }
                (TokenTree::Ident(name), _) if DEFINERS.into_iter().any(follows) => {
                    let is_pointer_type = before.len() > 1 && is(&before[before.len() - 2], "*");
                    if is_pointer_type || is_separator(&tokens[at..]) {
                        self.modules[module].mentions.insert(take_path(&tokens, &mut at));
                    } else if is_top {
                        self.modules[module].defined.insert(name.to_string());
                    }
                }
                (TokenTree::Ident(_), _) if !follows(".") || is_separator(&tokens[at..]) => {
                    self.modules[module].mentions.insert(take_path(&tokens, &mut at));
                }
                _ => {}
            }
            if is(&tokens[at - 1], ";") || block(&tokens[at - 1]).is_some() {
                item_start = at;
            }
        }
    }

    /// Reads the submodule of `mod name;` or `mod name { .. }`. `body` is the token after the name.
    fn add_child(&mut self, parent: usize, name: String, before: &[TokenTree], body: &TokenTree) {
        let Module { file, folder, .. } = &self.modules[parent];
        let mut folder = folder.join(&name);
        let path_attribute = before.iter().find_map(|token| {
            let text = token.to_string();
            Some(text.strip_prefix("[path = \"")?.strip_suffix("\"]")?.to_owned())
        });
        let file = if block(body).is_some() {
            file.clone()
        } else if let Some(path) = path_attribute {
            let file = file.with_file_name(path);
            folder = file.parent().unwrap().into();
            file
        } else if folder.join("mod.rs").exists() {
            folder.join("mod.rs")
        } else {
            folder.with_extension("rs")
        };
        let tokens = block(body).unwrap_or_else(|| tokens_of(&file));
        let child = self.modules.len();
        self.modules[parent].children.insert(name, child);
        self.modules.push(Module { file, folder, parent, ..Default::default() });
        self.scan(child, tokens, true);
    }

    /// The path of a module from the crate's root.
    fn path_of(&self, module: usize) -> Segments {
        let parent = self.modules[module].parent;
        match self.modules[parent].children.iter().find(|(_, child)| **child == module) {
            Some((name, _)) => [self.path_of(parent), vec![name.clone()]].concat(),
            None => vec!["crate".into()],
        }
    }

    /// What `path` names in `module`, or `None` for a local variable or another crate's item.
    /// `open` has the lookups in progress, because aliases and globs can lead back to themselves.
    fn resolve(
        &self,
        module: usize,
        path: &[String],
        open: &mut Vec<(usize, String)>,
    ) -> Option<Target> {
        let mut current = module;
        for (index, name) in path.iter().enumerate() {
            match self.look_up(current, name, index + 1 == path.len(), open) {
                Some(Target::Module(next)) => current = next,
                // The path led to a module of this crate, so a macro there wrote the item.
                None if index > 0 && !self.modules[current].aliases.contains_key(name) => {
                    return Some(Target::Item(current, name.clone()));
                }
                other => return other,
            }
        }
        Some(Target::Module(current))
    }

    /// What one name means in `module`. If a function and a module share the name, the last
    /// segment of a path means the function.
    fn look_up(
        &self,
        module: usize,
        name: &str,
        is_last: bool,
        open: &mut Vec<(usize, String)>,
    ) -> Option<Target> {
        let Module { parent, children, defined, aliases, globs, .. } = &self.modules[module];
        let is_item = defined.contains(name) || aliases.contains_key(name);
        match (name, children.get(name)) {
            ("crate", _) => return Some(Target::Module(0)),
            ("self", _) => return Some(Target::Module(module)),
            ("super", _) => return Some(Target::Module(*parent)),
            (_, Some(&child)) if !(is_last && is_item) => return Some(Target::Module(child)),
            _ if defined.contains(name) && (is_last || !aliases.contains_key(name)) => {
                return Some(Target::Item(module, name.into()));
            }
            _ if open.contains(&(module, name.into())) => return None,
            _ => open.push((module, name.into())),
        }
        let target = match aliases.get(name) {
            Some(path) => self.resolve(module, path, open),
            None => globs.iter().find_map(|glob| match self.resolve(module, glob, open)? {
                Target::Module(source) => self.look_up(source, name, is_last, open),
                Target::Item(..) => None,
            }),
        };
        open.pop();
        target
    }
}

impl Module {
    /// Records the paths of a `use` declaration, or of a `{ .. }` list that follows `prefix`.
    fn add_use(&mut self, prefix: &[String], tokens: &[TokenTree], is_public: bool) {
        for tree in tokens.split(|token| is(token, ",")) {
            let Some(last) = tree.last() else { continue };
            let words = tree.iter().filter(|token| matches!(token, TokenTree::Ident(_)));
            let words = words.map(ToString::to_string).take_while(|word| word != "as");
            let mut path = Vec::from_iter(prefix.iter().cloned().chain(words));
            if let Some(list) = block(last) {
                self.add_use(&path, &Vec::from_iter(list), is_public);
                continue;
            }
            path.pop_if(|name| name == "self");
            if is(last, "*") {
                self.globs.push(path.clone());
            } else {
                let name = if is(last, "self") { path.last().unwrap() } else { &last.to_string() };
                self.aliases.insert(name.clone(), path.clone());
            }
            if is_public { &mut self.reexports } else { &mut self.mentions }.insert(path);
        }
    }
}

fn tokens_of(file: &Path) -> TokenStream {
    let text = std::fs::read_to_string(file);
    text.unwrap_or_else(|error| panic!("{}: {error}", file.display())).parse().unwrap()
}

fn is(token: &TokenTree, text: &str) -> bool {
    block(token).is_none() && token.to_string() == text
}

/// The tokens between a pair of braces.
fn block(token: &TokenTree) -> Option<TokenStream> {
    match token {
        TokenTree::Group(group) if group.delimiter() == Delimiter::Brace => Some(group.stream()),
        _ => None,
    }
}

/// Whether `tokens` start with `::` and a name.
fn is_separator(tokens: &[TokenTree]) -> bool {
    matches!(tokens, [first, second, TokenTree::Ident(_), ..] if is(first, ":") && is(second, ":"))
}

/// Reads the path whose first name is just before `at`, and moves `at` past its end.
fn take_path(tokens: &[TokenTree], at: &mut usize) -> Segments {
    let mut path = vec![tokens[*at - 1].to_string()];
    while is_separator(&tokens[*at..]) {
        *at += 3;
        path.push(tokens[*at - 1].to_string());
    }
    path
}
