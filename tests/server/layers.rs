//! The source's folders are layers, and each imports only those that come before it.

use std::fs;
use std::path::{Path, PathBuf};

const LAYERS: [&str; 13] = [
    "primitives",
    "resp",
    "stats",
    "store",
    "catalog",
    "lua",
    "config",
    "state",
    "commands",
    "engine",
    "session",
    "services",
    "runtime",
];

fn source(folder: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("src")
        .join(folder)
}

/// Each file under a folder, without its comments. Unit tests are left out, since they may use any layer
/// to set up what they check.
fn files_in(folder: &Path) -> Vec<(PathBuf, String)> {
    let mut files = Vec::new();
    for path in fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
    {
        if path.file_stem().unwrap() == "tests" {
            continue;
        } else if path.is_dir() {
            files.extend(files_in(&path));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let text = fs::read_to_string(&path).unwrap();
            files.push((path, code_of(&text)));
        }
    }
    files
}

fn code_of(text: &str) -> String {
    let text = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let mut lines = text.lines().map(str::trim);
    let mut code = String::new();
    while let Some(line) = lines.next() {
        if line == "#[cfg(test)]" {
            lines.next();
        } else if !line.starts_with("//") {
            code.extend([line, "\n"]);
        }
    }
    code
}

/// The layers that some code names. A group such as `crate::{a, b}` gives an empty name, which is no layer's.
fn layers_named(code: &str) -> impl Iterator<Item = &str> {
    let paths = code.split("crate::").skip(1);
    paths.map(|path| path.split(|c: char| !c.is_alphanumeric()).next().unwrap())
}

#[test]
fn the_source_has_nothing_but_the_layers() {
    let entries = fs::read_dir(source("")).unwrap();
    let mut found: Vec<_> = entries.map(|entry| entry.unwrap().file_name()).collect();
    found.retain(|name| name != "lib.rs" && name != "main.rs");
    found.sort();
    let mut expected = LAYERS;
    expected.sort();
    assert_eq!(found, expected);
}

#[test]
fn no_layer_imports_a_later_one() {
    for (place, layer) in LAYERS.into_iter().enumerate() {
        for (path, code) in files_in(&source(layer)) {
            for name in layers_named(&code) {
                assert!(
                    LAYERS[..=place].contains(&name),
                    "{path:?} imports `{name}`"
                );
            }
            let depth = path.strip_prefix(source("")).unwrap().components().count();
            let to_root = "super::".repeat(depth - usize::from(path.ends_with("mod.rs")));
            assert!(
                !code.contains(&to_root),
                "{path:?} leaves its layer by `super`"
            );
        }
    }
}

#[test]
fn nothing_that_the_server_state_holds_imports_it() {
    for (path, code) in files_in(&source("state")) {
        let is_the_state = path == source("state/server.rs") || path == source("state/mod.rs");
        let names_it = code.contains("ServerState") || code.contains("StepContext");
        assert!(is_the_state || !names_it, "{path:?}");
    }
}

#[test]
fn only_the_runtime_names_glommio_or_mio() {
    for layer in LAYERS.into_iter().filter(|&layer| layer != "runtime") {
        for (path, code) in files_in(&source(layer)) {
            assert!(
                !code.contains("glommio::") && !code.contains(" mio::"),
                "{path:?}"
            );
        }
    }
}
