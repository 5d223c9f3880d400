//! From the paths of `-f` to text.

use anyhow::{Context, Result, bail, ensure};
use encoding_rs::{Encoding, UTF_8};
use std::{
    fs::{self, DirEntry, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

const MAX_INPUT_MIB: u64 = 32;
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];
pub const STDIN: &str = "-";
pub const NOT_TEXT: &str = "this is not text in UTF-8, or in UTF-16 with a byte-order mark";

pub struct Source {
    pub path: PathBuf,
    pub name: String,
    pub text: String,
    /// The encoding that its byte-order mark names.
    pub marked_as: Option<&'static Encoding>,
    /// The first line with bytes that are no text. Like kubectl, we read them as U+FFFD.
    pub malformed_line: Option<usize>,
    /// It was found in a directory, so nobody said that it is a manifest.
    pub is_found: bool,
}

pub fn read(paths: &[PathBuf], recursive: bool) -> Result<Vec<Source>> {
    ensure!(
        paths.iter().filter(|path| *path == STDIN).count() <= 1,
        "stdin can be read only once: give one -f -"
    );
    let mut room: u64 = MAX_INPUT_MIB << 20;
    let mut sources: Vec<Source> = Vec::new();
    for path in paths {
        if path == STDIN {
            sources.push(source(path, false, Ok(io::stdin()), &mut room)?);
            continue;
        }
        let files: Vec<PathBuf> = if path.is_dir() {
            manifests_in(path, recursive)?
        } else {
            vec![path.clone()]
        };
        let hint = if recursive {
            ""
        } else {
            " (-R also reads the directories within)"
        };
        ensure!(
            !files.is_empty(),
            "{} has no .yaml, .yml or .json file{hint}",
            path.display()
        );
        for file in files {
            sources.push(source(&file, file != *path, File::open(&file), &mut room)?);
        }
    }
    Ok(sources)
}

/// Links to directories are not followed, so that there can be no loop.
fn manifests_in(directory: &Path, recursive: bool) -> Result<Vec<PathBuf>> {
    let listing: io::Result<Vec<DirEntry>> = fs::read_dir(directory).and_then(Iterator::collect);
    let mut files: Vec<PathBuf> = Vec::new();
    for entry in listing.with_context(|| format!("cannot read {}", directory.display()))? {
        let path = entry.path();
        let extension = path.extension().unwrap_or_default();
        if recursive && entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            files.extend(manifests_in(&path, recursive)?);
        } else if EXTENSIONS.iter().any(|known| extension == *known) && !path.is_dir() {
            files.push(path);
        }
    }
    files.sort();
    Ok(files)
}

fn source(path: &Path, is_found: bool, reader: io::Result<impl Read>, room: &mut u64) -> Result<Source> {
    let name: String = if path == STDIN {
        "stdin".into()
    } else {
        path.display().to_string()
    };
    let mut bytes: Vec<u8> = Vec::new();
    let read = reader.and_then(|reader| reader.take(*room + 1).read_to_end(&mut bytes));
    let size = read.with_context(|| format!("cannot read {name}"))? as u64;
    *room = room
        .checked_sub(size)
        .with_context(|| format!("{name}: the input is larger than {MAX_INPUT_MIB} MiB"))?;

    let (text, _, malformed) = UTF_8.decode(&bytes);
    let line_of = |letter: char| text.find(letter).map(|offset| text[..offset].matches('\n').count() + 1);
    if let Some(line) = line_of('\0') {
        bail!("{name}:{line}: {NOT_TEXT}");
    }
    let malformed_line = line_of(char::REPLACEMENT_CHARACTER).filter(|_| malformed);
    let marked_as = Encoding::for_bom(&bytes).map(|(encoding, _)| encoding);
    Ok(Source {
        path: path.into(),
        name,
        text: text.into_owned(),
        marked_as,
        malformed_line,
        is_found,
    })
}
