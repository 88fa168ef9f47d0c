//! Microbenchmarks of the core, with no sockets: `cargo bench --bench core`.

mod parser;
mod table;
mod turn;

/// The server's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const NOW_MILLIS: u64 = 1_800_000_000_000;

/// A key as redis-benchmark writes it.
fn key_name(number: usize) -> String {
    format!("key:{number:012}")
}

criterion::criterion_group!(benches, parser::bench, table::bench, turn::bench);
criterion::criterion_main!(benches);
