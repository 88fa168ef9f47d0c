//! The crate's build script. It copies PUC Lua 5.1.5 out of the `lua-src` crate, applies the
//! changes in `patches.rs`, and compiles the result together with `glue.c`. It also finds the commit for
//! `--version`.
#![allow(unsafe_code)]

mod patches;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const GLUE: &str = "src/lua/puc/glue.c";

fn main() {
    println!("cargo::rerun-if-changed=src/lua/puc");
    let commit = release_commit();
    let changes = || {
        Command::new("git")
            .args(["diff", "--quiet", "HEAD"])
            .status()
    };
    let is_dirty = commit.is_some() && changes().is_ok_and(|status| !status.success());
    println!("cargo::rustc-env=SHARDINE_DIRTY={}", u8::from(is_dirty));
    let commit = commit.unwrap_or("00000000".into());
    println!("cargo::rustc-env=SHARDINE_COMMIT={commit}");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR"));
    let patched = out.join("patched");
    copy_folder(&find_source(&out.join("preprocessed")), &patched);
    for (file, old, new) in patches::ALL.iter().copied().flatten() {
        let path = patched.join(file);
        let text = fs::read_to_string(&path).expect("the patched file is part of Lua");
        assert_eq!(text.matches(old).count(), 1, "`{old}` in {file}");
        fs::write(&path, text.replace(old, &new.replace("$OLD", old)))
            .expect("OUT_DIR is writable");
    }
    cc::Build::new()
        .file(GLUE)
        .include(&patched)
        .warnings(false)
        // Scripts run at full speed in every profile.
        .opt_level(2)
        // Lua's checks for overflow assume that integers wrap. Without this flag the compiler drops
        // the one that bounds `unpack`, which is CVE-2025-46817.
        .flag("-fwrapv")
        .compile("lua");
}

/// Other builds have none, so that a commit does not make everything compile again.
fn release_commit() -> Option<String> {
    let reflog = Path::new(".git/logs/HEAD");
    (env::var("PROFILE").ok()? == "release" && reflog.exists()).then_some(())?;
    println!("cargo::rerun-if-changed={}", reflog.display());
    let output = Command::new("git").args(["rev-parse", "HEAD"]).output();
    Some(
        String::from_utf8(output.ok()?.stdout)
            .ok()?
            .get(..8)?
            .into(),
    )
}

/// `lua-src` compiles its source but does not say where that is. So it is made to run only the
/// preprocessor, whose output begins with the path of its input.
fn find_source(scratch: &Path) -> PathBuf {
    let given_flags = env::var_os("CFLAGS").unwrap_or_default();
    let mut flags = given_flags.clone();
    flags.push(" -E");
    // SAFETY: the build script has one thread, so nothing else reads the environment.
    let set_flags = |flags| unsafe { env::set_var("CFLAGS", flags) };
    set_flags(flags);
    let built = lua_src::Build::new().out_dir(scratch).build(lua_src::Lua51);
    set_flags(given_flags);

    let output = files_in(built.lib_dir())
        .find(|path| path.to_string_lossy().ends_with("lapi.o"))
        .expect("lapi.c was preprocessed");
    let text = fs::read(output).expect("the output can be read");
    let text = String::from_utf8_lossy(&text);
    let input = text.split('"').nth(1).expect("the first line has a path");
    Path::new(input).with_file_name("")
}

/// The copies are written anew, so that they can be changed even if the originals are read-only.
fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).expect("OUT_DIR is writable");
    for file in files_in(from) {
        let text = fs::read(&file).expect("Lua's source can be read");
        let name = file.file_name().expect("a file has a name");
        fs::write(to.join(name), text).expect("OUT_DIR is writable");
    }
}

fn files_in(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(folder).unwrap_or_else(|error| panic!("{folder:?}: {error}"));
    entries.map(|entry| entry.expect("the folder can be listed").path())
}
