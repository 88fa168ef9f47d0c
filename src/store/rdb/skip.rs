//! Finds where a value ends, without decoding or decompressing it.

use super::fault::{FaultKind, ensure, unsupported};
use super::input::Input;
use super::layout::{Layout, field, module_name};
use super::templates::{Templates, read_names, skip_names};
use super::{array, module};

#[inline(always)]
pub fn value(input: &mut Input, layout: Layout, templates: &Templates) -> Result<(), FaultKind> {
    match layout {
        Layout::String => string(input),
        _ => collection(input, layout, templates),
    }
}

fn collection(input: &mut Input, layout: Layout, templates: &Templates) -> Result<(), FaultKind> {
    use Layout::*;

    if matches!(
        layout,
        ExpiringHash | ExpiringHashListpack | ExpiringSet | ExpiringSetListpack
    ) {
        input.time()?;
    }
    match layout {
        String
        | HashZipmap
        | ListZiplist
        | SetOfInts
        | SortedSetZiplist
        | HashZiplist
        | HashListpack
        | SortedSetListpack
        | SetListpack
        | PrereleaseExpiringHashListpack
        | ExpiringHashListpack
        | TemplateIdHashListpack
        | ExpiringSetListpack => string(input),
        ExpiringSet => input.repeat(|input| numbers(input, 1).and_then(|()| string(input))),
        TemplateHashListpack => skip_names(input).and_then(|()| string(input)),
        TemplateHash => read_names(input)?.iter().try_for_each(|_| string(input)),
        TemplateIdHash => (templates.get(input.number()?)?.iter()).try_for_each(|_| string(input)),
        List | Set | ListOfZiplists => input.repeat(string),
        Hash => input.repeat(pair),
        ListOfListpacks => input.repeat(|input| numbers(input, 1).and_then(|()| string(input))),
        SortedSet => input.repeat(|input| string(input).and_then(|()| bytes(input, 8))),
        SortedSetWithTextScores => input.repeat(|input| {
            string(input)?;
            match input.byte()? {
                len @ ..253 => bytes(input, len.into()),
                _ => Ok(()),
            }
        }),
        PrereleaseExpiringHash | ExpiringHash => {
            input.repeat(|input| numbers(input, 1).and_then(|()| pair(input)))
        }
        ValkeyExpiringHash => input.repeat(|input| pair(input).and_then(|()| bytes(input, 8))),
        Stream
        | StreamWithHistory
        | StreamWithActiveTimes
        | StreamWithProducers
        | StreamWithReleases => stream(input, layout),
        Array => array::skip(input),
        Module => module::identify(input).and_then(|_| module_fields(input)),
    }
}

fn stream(input: &mut Input, layout: Layout) -> Result<(), FaultKind> {
    const ID: usize = 16;
    const TIME: usize = 8;

    let ids = |input: &mut Input| input.repeat(|input| bytes(input, ID));
    let has_history = usize::from(layout >= Layout::StreamWithHistory);
    let times = 1 + usize::from(layout >= Layout::StreamWithActiveTimes);
    input.repeat(pair)?;
    numbers(input, 3 + 5 * has_history)?;
    input.repeat(|input| {
        string(input)?;
        numbers(input, 2 + has_history)?;
        input.repeat(|input| bytes(input, ID + TIME).and_then(|()| numbers(input, 1)))?;
        input.repeat(|input| {
            string(input)?;
            bytes(input, times * TIME)?;
            ids(input)
        })?;
        if layout >= Layout::StreamWithReleases {
            ids(input)?;
        }
        Ok(())
    })?;
    if layout >= Layout::StreamWithProducers {
        numbers(input, 2)?;
        input.repeat(|input| {
            string(input)?;
            input.repeat(|input| string(input).and_then(|()| numbers(input, 2)))
        })?;
        numbers(input, 2)?;
    }
    Ok(())
}

/// Passes over what modules have attached to a key, if each of them allows that.
pub fn key_metadata(input: &mut Input) -> Result<(), FaultKind> {
    const MAY_BE_IGNORED: u32 = 1;

    input.repeat(|input| {
        // From the top: four letters, five bits of version and three of flags.
        let class = u32::from_le_bytes(input.array()?);
        if class & MAY_BE_IGNORED == 0 {
            let name = module_name(u64::from(class >> 8), 4);
            return Err(unsupported(format!("key metadata of the class {name}")));
        }
        module_fields(input)
    })
}

/// Each field of a module's data follows a number that tells its kind, and a zero ends them.
pub fn module_fields(input: &mut Input) -> Result<(), FaultKind> {
    loop {
        match input.number()? {
            field::END => return Ok(()),
            field::SIGNED | field::UNSIGNED => numbers(input, 1)?,
            field::FLOAT => bytes(input, 4)?,
            field::DOUBLE => bytes(input, 8)?,
            kind => {
                ensure(
                    kind == field::STRING,
                    "a module's field is of an unknown kind",
                )?;
                string(input)?;
            }
        }
    }
}

#[inline(always)]
pub fn string(input: &mut Input) -> Result<(), FaultKind> {
    input.stored_string().map(drop)
}

#[inline(always)]
pub fn numbers(input: &mut Input, count: usize) -> Result<(), FaultKind> {
    (0..count).try_for_each(|_| input.number().map(drop))
}

#[inline(always)]
pub fn pair(input: &mut Input) -> Result<(), FaultKind> {
    string(input)?;
    string(input)
}

#[inline(always)]
fn bytes(input: &mut Input, len: usize) -> Result<(), FaultKind> {
    input.take(len).map(drop)
}
