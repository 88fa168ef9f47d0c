//! The reference pages are written from the code's tables. `SHARDINE_WRITE_DOCS=1` rewrites them.

use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

use shardine::commands::Registry;
use shardine::config::{Access, Config, Directive, Machine};

const NOTICE: &str = "<!-- Written from the code's tables by `SHARDINE_WRITE_DOCS=1 cargo test --test server reference`. -->";

fn assert_current(name: &str, page: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("docs")
        .join(name);
    if env::var_os("SHARDINE_WRITE_DOCS").is_some() {
        fs::write(&path, page).unwrap();
    }
    let on_disk = fs::read_to_string(&path).unwrap();
    assert!(
        on_disk.lines().eq(page.lines()),
        "docs/{name} is stale: {NOTICE}"
    );
}

/// A bar would end a table's cell.
fn cell(text: &str) -> String {
    text.replace('|', "\\|")
}

#[test]
fn the_command_reference_is_current() {
    let mut commands: Vec<_> = Registry::get()
        .all()
        .iter()
        .filter(|command| command.subcommands.is_empty())
        .collect();
    commands.sort_by_key(|command| (command.group, command.name));
    let mut page = format!(
        "# Commands\n\n{NOTICE}\n\nReplies and error texts are Redis 8.8's. \
         [Compatibility](compatibility.md) lists the differences.\n"
    );
    for group in commands.chunk_by(|first, next| first.group == next.group) {
        writeln!(
            page,
            "\n## {}\n\n| Command | What it does |\n|---|---|",
            group[0].group
        )
        .unwrap();
        for command in group {
            let usage = format!(
                "{} {}",
                command.name.to_uppercase().replace('|', " "),
                command.syntax
            );
            writeln!(
                page,
                "| `{}` | {} |",
                cell(usage.trim_end()),
                cell(command.summary)
            )
            .unwrap();
        }
    }
    assert_current("commands.md", &page);
}

#[test]
fn the_configuration_reference_is_current() {
    let defaults = Config::new(Machine {
        cores: 1,
        open_files: usize::MAX,
    });
    let mut page = format!(
        "# Configuration\n\n{NOTICE}\n\n\
         Give directives on the command line, as to `redis-server`: \
         `shardine --port 7000 --bind 127.0.0.1 -::1`.\n\
         Names are in any letter case. Sizes take the units `k`, `kb`, `m`, `mb`, `g` and `gb`. \
         CONFIG SET changes the live ones.\n\n\
         | Directive | Default | Live | Meaning |\n|---|---|---|---|\n"
    );
    for directive in Directive::all() {
        let default = match (
            directive.name,
            String::from_utf8((directive.get)(&defaults)).unwrap(),
        ) {
            ("shards", _) => "the cores".to_owned(),
            (_, value) if value.is_empty() => "empty".to_owned(),
            (_, value) => format!("`{value}`"),
        };
        let usage = cell(&format!("{} {}", directive.name, directive.value));
        let live = if directive.access == Access::Live {
            "yes"
        } else {
            "no"
        };
        let alias = directive
            .alias
            .map_or(String::new(), |alias| format!(" Also spelled `{alias}`."));
        writeln!(
            page,
            "| `{usage}` | {default} | {live} | {}{alias} |",
            cell(directive.help)
        )
        .unwrap();
    }
    assert_current("configuration.md", &page);
}
