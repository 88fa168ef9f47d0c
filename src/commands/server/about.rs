//! MODULE LIST and LOLWUT, by which tools learn what kind of server this is.

use crate::catalog::{Args, Flags, Tip};
use crate::commands::{Command, Context, Handler, REDIS_VERSION, extensions};
use crate::resp::{Outcome, Reply};

pub const COMMANDS: &[Command] = &[
    Command::new("module", -2, Handler::Container(MODULE, None)).doc("", "Reports on modules."),
    Command::new("lolwut", -1, Handler::Session(lolwut))
        .flags(Flags::READONLY)
        .fast()
        .doc(
            "[VERSION version]",
            "Draws a fish for each shard, and gives the server's version.",
        ),
];

const MODULE: &[Command] = &[
    Command::new("module|list", 2, Handler::Session(module_list))
        .flags(Flags::ADMIN.union(Flags::NOSCRIPT))
        .tips(&[Tip::RandomOrder])
        .doc("", "Lists the modules whose commands are built in."),
    Command::help("module|help"),
];

fn module_list(_: &Context, _: Args, reply: Reply) -> Outcome {
    let mut out = reply.encoder();
    extensions::write_modules(&mut out);
    out.done()
}

/// The version is how far the shoal has swum.
fn lolwut(context: &Context, args: Args, reply: Reply) -> Outcome {
    let has_version = args.len() > 2 && args.is(1, "version");
    let distance = if has_version { args.int(2)? } else { 0 };
    let fish = |shard: usize| {
        let indent = (shard * 7 + distance.rem_euclid(24) as usize) % 24;
        format!("{:indent$}><(((o>\n", "")
    };
    let shoal: String = (0..context.config.shards).map(fish).collect();
    let version = env!("CARGO_PKG_VERSION");
    reply.text(format!("{shoal}\nshardine {version}, as Redis ver. {REDIS_VERSION}\n").as_bytes())
}
