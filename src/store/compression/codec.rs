//! The calls into zstd. A compressed value is one frame, without the magic number, a checksum or a dictionary's
//! id. Frames never leave the process, so one that does not decompress is a broken invariant.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};

use zstd_safe::{CCtx, CDict, CParameter, DCtx, DDict, DParameter, FrameFormat, zstd_sys};

/// Level 3 makes records about 5% smaller, but each of its dictionaries takes five times the memory.
const LEVEL: i32 = 1;
/// The length of the pieces that a dictionary is made of. Letting zstd search for the best takes five times as
/// long, and gains almost nothing.
const SEGMENT_BYTES: u32 = 1000;
const LONGEST_FRAME_HEADER: usize = 14;
const EMPTY_FRAME: &[u8] = &[0x20, 0, 1, 0, 0];
/// With this much room beyond a value's end, zstd copies in whole vectors up to the last byte.
const OVERRUN: usize = 32;
const INFALLIBLE: &str = "zstd accepts these parameters";

thread_local! {
    static LAST_USED: Cell<usize> = const { Cell::new(0) };
    static COMPRESSOR: RefCell<CCtx<'static>> = {
        let mut context = CCtx::create();
        for parameter in [
            CParameter::Format(FrameFormat::Magicless),
            CParameter::DictIdFlag(false),
            CParameter::CompressionLevel(LEVEL),
        ] {
            context.set_parameter(parameter).expect(INFALLIBLE);
        }
        context.into()
    };
    static DECOMPRESSOR: RefCell<DCtx<'static>> = {
        let mut context = DCtx::create();
        context.set_parameter(DParameter::Format(FrameFormat::Magicless)).expect(INFALLIBLE);
        context.into()
    };
}

/// A dictionary in the form that compresses. The default is no dictionary.
#[derive(Default)]
pub struct Encoder(Option<CDict<'static>>);

/// A dictionary in the form that decompresses. The default is no dictionary.
#[derive(Default)]
pub struct Decoder(Option<DDict<'static>>);

impl Encoder {
    /// Replaces the contents of `frame`.
    pub fn compress(&self, plain: &[u8], frame: &mut Vec<u8>) {
        frame.clear();
        frame.reserve(zstd_safe::compress_bound(plain.len()));
        COMPRESSOR.with_borrow_mut(|context| {
            if let Some(dictionary) = &self.0 {
                context.ref_cdict(dictionary).expect(INFALLIBLE);
            }
            let written = context.compress2(frame, plain);
            written.expect("the frame has room for the worst case");
            context.disable_dictionary().expect(INFALLIBLE);
        });
    }

    pub fn bytes(&self) -> usize {
        self.0.as_ref().map_or(0, CDict::sizeof)
    }
}

impl Decoder {
    pub fn decompress(&self, frame: &[u8]) -> Vec<u8> {
        let mut plain = Vec::with_capacity(plain_len(frame) + OVERRUN);
        let written = DECOMPRESSOR.with_borrow_mut(|context| {
            let Some(dictionary) = &self.0 else {
                return context.decompress(&mut plain, frame);
            };
            // After a change of dictionary, zstd takes it to be out of the processor's cache, and runs a loop that
            // is twice as slow on short values. An empty frame takes that penalty instead.
            if LAST_USED.replace(std::ptr::from_ref(self).addr()) != std::ptr::from_ref(self).addr()
            {
                context.decompress_using_ddict(&mut plain, EMPTY_FRAME, dictionary)?;
            }
            context.decompress_using_ddict(&mut plain, frame, dictionary)
        });
        written.expect("the frame was made with this dictionary");
        plain
    }

    pub fn bytes(&self) -> usize {
        self.0.as_ref().map_or(0, DDict::sizeof)
    }
}

/// The length of what a frame decompresses to, which its header gives.
pub fn plain_len(frame: &[u8]) -> usize {
    let mut header = [0; 4 + LONGEST_FRAME_HEADER];
    let len = frame.len().min(LONGEST_FRAME_HEADER);
    header[..4].copy_from_slice(&zstd_safe::MAGICNUMBER.to_le_bytes());
    header[4..][..len].copy_from_slice(&frame[..len]);
    let size = zstd_safe::get_frame_content_size(&header);
    size.ok().flatten().expect("a frame states its size") as usize
}

/// Trains a dictionary of at most `size` bytes. It gives nothing if there is too little to learn from.
pub fn train<'a>(
    samples: impl Iterator<Item = &'a [u8]>,
    size: usize,
) -> Option<(Encoder, Decoder)> {
    let mut joined = Vec::new();
    let lengths: Vec<usize> = samples
        .inspect(|sample| joined.extend_from_slice(sample))
        .map(<[u8]>::len)
        .collect();
    let parameters = zstd_sys::ZDICT_fastCover_params_t {
        k: SEGMENT_BYTES.min(size as u32),
        d: 8,
        f: 16,
        steps: 0,
        nbThreads: 0,
        splitPoint: 1.0,
        accel: 1,
        shrinkDict: 0,
        shrinkDictMaxRegression: 0,
        zParams: zstd_sys::ZDICT_params_t {
            compressionLevel: LEVEL,
            notificationLevel: 0,
            dictID: 0,
        },
    };
    let mut content = vec![0u8; size];
    // SAFETY: each pointer comes with its buffer's true size, and `lengths` adds up to the size of `joined`.
    let written = unsafe {
        zstd_sys::ZDICT_trainFromBuffer_fastCover(
            content.as_mut_ptr().cast(),
            content.len(),
            joined.as_ptr().cast(),
            lengths.as_ptr(),
            lengths.len() as u32,
            parameters,
        )
    };
    // zstd's error codes are larger than any size.
    let content = content.get(..written)?;
    let encoder = CDict::try_create(content, LEVEL)?;
    let decoder = DDict::try_create(content)?;
    Some((Encoder(Some(encoder)), Decoder(Some(decoder))))
}

/// Rules out random, encrypted and already compressed bytes in a small part of the time that zstd would need.
/// Such bytes seldom repeat, whereas text draws on a few dozen.
pub fn looks_compressible(plain: &[u8]) -> bool {
    const WINDOW: usize = 128;
    /// 128 random bytes have 101 different ones on average, and base64 has at most 64.
    const MOST_DISTINCT: usize = 84;

    let middle = plain.len().saturating_sub(WINDOW) / 2;
    [0, middle].into_iter().any(|start| {
        let window = &plain[start..plain.len().min(start + WINDOW)];
        let mut seen = [0u8; 256];
        window.iter().for_each(|&byte| seen[usize::from(byte)] = 1);
        let distinct = seen.iter().sum::<u8>();
        // Fewer bytes have fewer chances to repeat, so a larger share of them may differ.
        usize::from(distinct) <= MOST_DISTINCT - (WINDOW - window.len()) / 2
    })
}
