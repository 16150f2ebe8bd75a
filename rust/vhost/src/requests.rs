//! tosavk's own artifact format, as far as the daemon must know it. src/artifact/format.h has the rest.

use tosavk::Backend;
use virtio_accel_device::{CommandProcessor, ObjectId};
use virtio_accel_proto::Le64;
use zerocopy::FromBytes;

pub const FORMAT: u32 = 0x414b_5654;
const VERSION: u64 = 1;
const LOAD: u64 = 0;
const PLAN: u64 = 2;

/// What a guest's `LoadProgram` makes the backend do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Work {
    Load,
    Plan,
    /// Nothing that compiles, such as giving a program its next shape.
    Light,
}

/// Puts the backend's handles in place of the protocol's IDs. A malformed request is left for the backend to
/// refuse.
pub fn translate(processor: &CommandProcessor<Backend>, artifact: &mut [u8]) -> Work {
    let Ok(([version, kind, _serial, program, event, reply, count, rest @ ..], _)) =
        <[Le64]>::mut_from_prefix(artifact)
    else {
        return Work::Light;
    };
    if version.get() != VERSION {
        return Work::Light;
    }
    // Zero stays none, and an ID of no such object becomes a handle of none.
    let replace = |word: &mut Le64, find: &dyn Fn(ObjectId) -> Option<u64>| {
        word.set(ObjectId::from_raw(word.get()).map_or(0, |id| find(id).unwrap_or(u64::MAX)));
    };
    let state = processor.state();
    replace(program, &|id| Some(state.program_record(id).ok()?.resource().ok()?.handle()));
    replace(event, &|id| Some(state.event_record(id).ok()?.resource().ok()?.handle()));
    for buffer in rest.iter_mut().take(count.get() as usize).chain([reply]) {
        replace(buffer, &|id| Some(state.buffer_record(id).ok()?.resource().ok()?.handle()));
    }
    match kind.get() {
        LOAD => Work::Load,
        PLAN => Work::Plan,
        _ => Work::Light,
    }
}
