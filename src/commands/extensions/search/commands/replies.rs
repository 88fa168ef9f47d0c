//! The replies of FT.SEARCH and FT.AGGREGATE, which have different shapes in RESP2 and RESP3.

use crate::commands::extensions::search::value::{Text, Value};
use crate::resp::{Encoder, Protocol};

pub fn write_fields(out: &mut Encoder, fields: &[(Text, Value)]) {
    out.map(fields.len());
    for (name, value) in fields {
        out.bulk(name);
        value.write(out);
    }
}

/// Writes one result. In RESP3 that is a map, and in RESP2 its parts simply follow each other.
pub struct ResultWriter<'w, 'o> {
    out: &'w mut Encoder<'o>,
}

impl<'o> ResultWriter<'_, 'o> {
    /// Begins a part, which has this name in RESP3.
    pub fn part(&mut self, name: &str) -> &mut Encoder<'o> {
        if self.out.protocol() == Protocol::Resp3 {
            self.out.status(name);
        }
        self.out
    }
}

/// `write` must write `parts` parts of each result.
pub fn write_results<T>(
    out: &mut Encoder,
    (total, results): (usize, &[T]),
    parts: usize,
    write: impl Fn(&mut ResultWriter, &T),
) {
    if out.protocol() == Protocol::Resp2 {
        out.array(1 + results.len() * parts);
        out.count(total);
        return results
            .iter()
            .for_each(|it| write(&mut ResultWriter { out }, it));
    }
    out.map(5);
    out.status("attributes");
    out.array(0);
    out.status("format");
    out.status("STRING");
    out.status("results");
    out.array(results.len());
    for result in results {
        out.map(parts + 1);
        write(&mut ResultWriter { out }, result);
        out.status("values");
        out.array(0);
    }
    out.status("total_results");
    out.count(total);
    out.status("warning");
    out.array(0);
}
