//! Which kustomizations include which files, and what they may do to the objects in them.

use super::kustomization::{Kustomization, Patch};
use crate::manifests::reader::{
    Kind,
    files::{self, InputFile, KUSTOMIZATION_NAMES},
};
use std::{
    collections::{BTreeMap, HashMap, HashSet},
    path::{Path, PathBuf},
    rc::Rc,
};

/// Kustomizations that each include the next one twice would otherwise take for ever.
const MAX_VISITS_PER_ROOT: usize = 10_000;

#[derive(Default)]
pub struct Tree {
    /// The kustomizations among the input that no other includes.
    pub roots: Vec<Root>,
    by_directory: BTreeMap<PathBuf, Kustomization>,
    /// The Kustomizations of Flux, each with the path that it applies.
    flux: Vec<(PathBuf, Kustomization)>,
    inclusions_by_file: HashMap<PathBuf, Vec<Inclusion>>,
}

pub struct Root {
    pub directory: PathBuf,
    /// The directory as messages name it.
    pub name: String,
    /// A component cannot be built by itself.
    pub is_component: bool,
    /// A kustomization within it that takes objects from somewhere other than the input.
    pub incomplete_by: Option<String>,
    /// The directories and files that a build reads.
    pub paths: Vec<PathBuf>,
}

/// One way in which a file reaches a cluster, and what may happen to its objects on that way.
#[derive(Clone, Default)]
pub struct Inclusion {
    /// The directory that is applied. It is empty if no kustomization is known to apply the file.
    pub root: PathBuf,
    pub namespace: Option<String>,
    /// The kustomization that gives every Service a selector.
    pub selector_by: Option<String>,
    /// The kustomizations that add a prefix or a suffix to every name.
    pub renamed_by: Vec<String>,
    patches: Vec<Rc<Patch>>,
}

impl Inclusion {
    /// The patches that may apply to an object.
    pub fn patches_of(&self, kind: Kind, name: &str) -> impl Iterator<Item = &Patch> {
        let patches = self.patches.iter().map(|patch| &**patch);
        patches.filter(move |patch| patch.kind == kind && patch.name.as_ref().is_none_or(|own| own == name))
    }

    /// Kustomizations are added from the outermost inwards, and the outermost namespace wins.
    fn add(&mut self, kustomization: &Kustomization) {
        if self.namespace.is_none() {
            self.namespace = kustomization.namespace.clone();
        }
        if kustomization.adds_selector {
            self.selector_by = Some(kustomization.name.clone());
        }
        if kustomization.renames {
            self.renamed_by.push(kustomization.name.clone());
        }
        self.patches.extend(kustomization.patches.iter().cloned());
    }
}

impl Tree {
    /// Starts from the kustomizations among the files, and reads those that they include from the disk.
    pub fn read(input: &[InputFile]) -> Self {
        let mut tree = Self::default();
        let mut given: Vec<(PathBuf, String)> = Vec::new();
        for file in input {
            tree.flux.extend(Kustomization::of_flux(file));
            let path = Path::new(&file.name);
            if files::is_kustomization(path)
                && let Some(name) = parent_of(path)
                && let Ok(directory) = name.canonicalize()
                && !tree.by_directory.contains_key(&directory)
            {
                let kustomization = Kustomization::parse(file, &directory);
                tree.by_directory.insert(directory.clone(), kustomization);
                given.push((directory, name.display().to_string()));
            }
        }
        let included = tree.read_included();
        let input_paths: HashSet<&Path> = input.iter().map(|file| file.real_path.as_path()).collect();
        for (directory, name) in given {
            if !included.contains(&directory) {
                tree.add_root(directory, name, &input_paths);
            }
        }
        tree
    }

    /// Reads the kustomizations that the known ones lead to, and returns all paths that any of them includes.
    fn read_included(&mut self) -> HashSet<PathBuf> {
        let mut included: HashSet<PathBuf> = HashSet::new();
        let mut unvisited: Vec<PathBuf> = self.by_directory.values().flat_map(includes).collect();
        while let Some(path) = unvisited.pop() {
            let is_new = included.insert(path.clone());
            if !is_new || self.by_directory.contains_key(&path) {
                continue;
            }
            let mut candidates = KUSTOMIZATION_NAMES.iter().map(|name| path.join(name));
            if let Some(file) = candidates.find_map(|file| files::read_regular(&file).ok()) {
                let kustomization = Kustomization::parse(&file, &path);
                unvisited.extend(includes(&kustomization));
                self.by_directory.insert(path, kustomization);
            }
        }
        included
    }

    fn add_root(&mut self, directory: PathBuf, name: String, input_paths: &HashSet<&Path>) {
        let mut root = Root {
            name,
            is_component: self.by_directory[&directory].is_component,
            incomplete_by: None,
            paths: Vec::new(),
            directory: directory.clone(),
        };
        let mut unvisited: Vec<(PathBuf, Inclusion)> = vec![(directory.clone(), self.applied_by_flux(&directory))];
        for _ in 0..MAX_VISITS_PER_ROOT {
            let Some((path, mut inclusion)) = unvisited.pop() else {
                break;
            };
            root.paths.push(path.clone());
            let Some(kustomization) = self.by_directory.get(&path) else {
                self.inclusions_by_file.entry(path).or_default().push(inclusion);
                continue;
            };
            // A component acts on the resources of the kustomization that uses it, as if it were part of that.
            let parts = with_components(&self.by_directory, kustomization);
            for part in &parts {
                inclusion.add(part);
            }
            for part in parts {
                root.paths
                    .extend(part.components.iter().chain(&part.patch_files).cloned());
                let is_read = |path: &PathBuf| self.by_directory.contains_key(path) || input_paths.contains(&**path);
                if part.has_other_sources || !includes(part).iter().all(is_read) {
                    root.incomplete_by = Some(part.name.clone());
                }
                for resource in &part.resources {
                    unvisited.push((resource.clone(), inclusion.clone()));
                }
            }
        }
        self.roots.push(root);
    }

    /// What Flux adds when it applies a directory. The root of its repository is not known, so paths match by their end.
    pub fn applied_by_flux(&self, directory: &Path) -> Inclusion {
        let mut inclusion = Inclusion {
            root: directory.into(),
            ..Inclusion::default()
        };
        let mut namespaces: HashSet<&Option<String>> = HashSet::new();
        for (path, kustomization) in &self.flux {
            let is_named = names_directory(path, directory);
            if is_named {
                namespaces.insert(&kustomization.namespace);
            }
            // A path that is empty or has a variable may be any directory.
            if is_named || path.as_os_str().is_empty() || path.to_string_lossy().contains('$') {
                inclusion.patches.extend(kustomization.patches.iter().cloned());
            }
        }
        if let [namespace] = Vec::from_iter(namespaces)[..] {
            inclusion.namespace = namespace.clone();
        }
        inclusion
    }

    /// Each way in which a file is applied. There is none for a file that is only a patch.
    pub fn inclusions(&self, real_path: &Path) -> Vec<Inclusion> {
        if let Some(inclusions) = self.inclusions_by_file.get(real_path) {
            return inclusions.clone();
        }
        let mut patch_files = self.by_directory.values().flat_map(|it| &it.patch_files);
        if patch_files.any(|path| path == real_path) {
            return Vec::new();
        }
        // Flux applies all files under its path, unless a kustomization on the way chooses some.
        for directory in real_path.ancestors().skip(1) {
            if self.by_directory.contains_key(directory) {
                break;
            }
            if self.flux.iter().any(|(path, _)| names_directory(path, directory)) {
                return vec![self.applied_by_flux(directory)];
            }
        }
        vec![self.applied_by_flux(Path::new(""))]
    }

    pub fn root(&self, directory: &Path) -> Option<&Root> {
        self.roots.iter().find(|root| root.directory == directory)
    }
}

fn names_directory(flux_path: &Path, directory: &Path) -> bool {
    !flux_path.as_os_str().is_empty() && directory.ends_with(flux_path)
}

fn parent_of(file: &Path) -> Option<&Path> {
    match file.parent()? {
        parent if parent.as_os_str().is_empty() => Some(Path::new(".")),
        parent => Some(parent),
    }
}

fn includes(kustomization: &Kustomization) -> Vec<PathBuf> {
    [&kustomization.resources[..], &kustomization.components].concat()
}

/// A kustomization, followed by its components and theirs.
fn with_components<'a>(all: &'a BTreeMap<PathBuf, Kustomization>, first: &'a Kustomization) -> Vec<&'a Kustomization> {
    let mut parts: Vec<&Kustomization> = vec![first];
    let mut seen: HashSet<&Path> = HashSet::new();
    let mut unvisited: Vec<&PathBuf> = first.components.iter().collect();
    while let Some(path) = unvisited.pop() {
        let is_new = seen.insert(path);
        if is_new && let Some(component) = all.get(path) {
            parts.push(component);
            unvisited.extend(&component.components);
        }
    }
    parts
}
