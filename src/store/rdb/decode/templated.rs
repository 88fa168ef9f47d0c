//! Decodes Redis's compact hashes, whose values are stored apart from their field names. They become ordinary hashes.

use super::collections::REPEATED;
use super::text::Text;
use crate::store::rdb::container::{Container, Elements};
use crate::store::rdb::fault::{FaultKind, ensure};
use crate::store::rdb::input::Input;
use crate::store::rdb::layout::Layout;
use crate::store::rdb::templates::{Names, Templates, read_names};
use crate::store::types::Limits;
use crate::store::types::hash::Hash;

pub fn decode(
    input: &mut Input,
    layout: Layout,
    templates: &Templates,
    limits: &Limits,
) -> Result<Hash, FaultKind> {
    let has_names = matches!(layout, Layout::TemplateHash | Layout::TemplateHashListpack);
    let own = has_names.then(|| read_names(input)).transpose()?;
    if matches!(layout, Layout::TemplateHash | Layout::TemplateIdHash) {
        let names = match &own {
            Some(names) => names,
            None => templates.get(input.number()?)?,
        };
        return build(names, || Text::read(input), limits);
    }
    // A listpack of values always begins with an ID, which means nothing in a payload.
    let bytes = input.string()?;
    let mut values = Elements::new(Container::Listpack, &bytes)?;
    let id = values.int()?.cast_unsigned();
    let names = own.as_ref().map_or_else(|| templates.get(id), Ok)?;
    let hash = build(names, || values.required().map(Text::from), limits)?;
    ensure(
        values.next()?.is_none(),
        "a hash has more values than names",
    )
    .map(|()| hash)
}

fn build<'a>(
    names: &Names,
    mut next_value: impl FnMut() -> Result<Text<'a>, FaultKind>,
    limits: &Limits,
) -> Result<Hash, FaultKind> {
    let pairs = (names.iter()).map(|name| Ok([Text::Borrowed(name), next_value()?]));
    let pairs = pairs.collect::<Result<Vec<_>, FaultKind>>()?;
    Hash::try_from_pairs(&pairs, Vec::new(), limits).ok_or(REPEATED)
}
