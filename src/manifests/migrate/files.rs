//! Shows the new text of files as a diff, and writes it in their own encoding.

use crate::manifests::reader::{Input, documents::lines, sources::Source};
use anyhow::{Context, Result, ensure};
use encoding_rs::{UTF_16BE, UTF_16LE};
use similar::TextDiff;
use std::{
    collections::HashSet,
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
    time::Duration,
};

pub struct Rewrite<'a> {
    pub source: &'a Source,
    pub real_path: &'a Path,
    pub text: String,
}

/// The real path of each source. The objects of a file that was reached twice are kept once.
pub fn resolve_links(input: &mut Input) -> Vec<PathBuf> {
    let real_path = |source: &Source| source.path.canonicalize().unwrap_or_else(|_| source.path.clone());
    let paths: Vec<PathBuf> = input.sources.iter().map(real_path).collect();
    let mut seen: HashSet<&Path> = HashSet::new();
    let is_first: Vec<bool> = paths.iter().map(|path| seen.insert(path)).collect();
    input.objects.retain(|object| is_first[object.site.source]);
    paths
}

/// Writes all files beside their originals before it replaces any, so that a full disk changes nothing.
pub fn write(rewrites: &[Rewrite<'_>]) -> Result<()> {
    let mut drafts: Vec<PathBuf> = Vec::new();
    let mut write_all = || -> Result<()> {
        for rewrite in rewrites {
            let failed = || format!("cannot write {}, so no file was changed", rewrite.source.name);
            rewrite.write_draft(&mut drafts).with_context(failed)?;
        }
        for (rewrite, draft) in rewrites.iter().zip(&drafts) {
            let failed = || {
                format!(
                    "cannot replace {}, though the files before it are changed",
                    rewrite.source.name
                )
            };
            fs::rename(draft, rewrite.real_path).with_context(failed)?;
        }
        Ok(())
    };
    write_all().inspect_err(|_| drafts.iter().for_each(|draft| drop(fs::remove_file(draft))))
}

impl Rewrite<'_> {
    pub fn is_empty(&self) -> bool {
        lines(&self.text)
            .map(str::trim)
            .all(|line| line.is_empty() || line == "---" || line.starts_with('#'))
    }

    pub fn diff(&self) -> String {
        // After that time, the diff is still right but not the shortest.
        let diff = TextDiff::configure()
            .timeout(Duration::from_secs(1))
            .diff_lines(&self.source.text, &self.text);
        diff.unified_diff()
            .header(&self.source.name, &self.source.name)
            .to_string()
    }

    fn write_draft(&self, drafts: &mut Vec<PathBuf>) -> Result<()> {
        let original = fs::metadata(self.real_path)?;
        ensure!(original.is_file(), "it is no regular file");
        ensure!(!original.permissions().readonly(), "it is read-only");
        let path = self
            .real_path
            .with_added_extension(format!("migrate-{}", std::process::id()));
        let mut draft = File::create_new(&path)?;
        drafts.push(path);
        draft.set_permissions(original.permissions())?;
        // Only root may give a file away, and anyone else is left as its owner, as with an editor.
        #[cfg(unix)]
        {
            use std::os::unix::fs::{MetadataExt, fchown};
            let _ = fchown(&draft, Some(original.uid()), Some(original.gid()));
        }
        draft.write_all(&self.bytes())?;
        Ok(draft.sync_all()?)
    }

    fn bytes(&self) -> Vec<u8> {
        let Some(encoding) = self.source.marked_as else {
            return self.text.clone().into();
        };
        let marked = format!("\u{feff}{}", self.text);
        match encoding {
            _ if encoding == UTF_16LE => marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            _ if encoding == UTF_16BE => marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            _ => marked.into(),
        }
    }
}
