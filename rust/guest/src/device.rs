//! The protocol's requests, one at a time.

use std::sync::{Mutex, PoisonError};

use virtio_accel_proto::{
    KnownOpcode, RequestFlags, RequestHeader, ResponseHeader, StatusCode, WireDeviceInfo,
};
use zerocopy::{FromBytes, FromZeros, IntoBytes};

use crate::{Error, Model, Result, Ring, Session, Transport, transport};

/// Buffers move in frames of this size, as under virtio-accel's own Linux driver.
const TRANSFER_FRAME_BYTES: usize = 512 << 10;
/// Room for a frame's header and the largest fixed part of a request.
const FRAME_LEAD_BYTES: usize = 96;

struct Link {
    transport: Box<dyn Transport>,
    last_request: u64,
}

/// An open device, which any thread may use. Dropping it releases all that the guest holds on the host.
pub struct Device {
    link: Mutex<Link>,
    pub(crate) info: WireDeviceInfo,
    pub(crate) max_graph_bytes: usize,
    pub(crate) piece_bytes: usize,
}

impl Device {
    /// Opens and resets the PCI device at `address`, such as `"0000:00:01.0"`, or else the first there is.
    /// Needs root and one free huge page.
    pub fn open(address: Option<&str>) -> Result<Self> {
        Self::over(transport::open(address)?)
    }

    /// For a device that is reached in another way.
    pub fn new(transport: impl Transport + 'static) -> Result<Self> {
        Self::over(Box::new(transport))
    }

    fn over(transport: Box<dyn Transport>) -> Result<Self> {
        let config = transport.config();
        let request_bytes = (config.max_request_bytes.get() as usize).min(Ring::MAX_REQUEST_BYTES);
        let frame_bytes =
            request_bytes.min(config.max_response_bytes.get() as usize).min(TRANSFER_FRAME_BYTES);
        if config.validate().is_err() || frame_bytes <= FRAME_LEAD_BYTES {
            return Err(Error::new("the device does not speak virtio-accel 1, or its frames are too small"));
        }
        let mut device = Self {
            link: Mutex::new(Link { transport, last_request: 0 }),
            info: WireDeviceInfo::new_zeroed(),
            max_graph_bytes: 0,
            piece_bytes: frame_bytes - FRAME_LEAD_BYTES,
        };
        device.info = device.call(KnownOpcode::GetDeviceInfo, &[], &[])?;
        device.max_graph_bytes =
            (request_bytes - FRAME_LEAD_BYTES).min(device.info.max_artifact_bytes.get() as usize);
        Ok(device)
    }

    /// Compiles the model on the host, and uploads its weights.
    pub fn load(&self, model: &Model) -> Result<Session<'_>> {
        Session::new(self, model)
    }

    pub(crate) fn call<T: FromBytes + IntoBytes>(
        &self,
        opcode: KnownOpcode,
        body: &[u8],
        tail: &[u8],
    ) -> Result<T> {
        let mut answer = T::new_zeroed();
        self.call_into(opcode, body, tail, answer.as_mut_bytes())?;
        Ok(answer)
    }

    /// A success must fill `answer`.
    pub(crate) fn call_into(
        &self,
        opcode: KnownOpcode,
        body: &[u8],
        tail: &[u8],
        answer: &mut [u8],
    ) -> Result<()> {
        let link = &mut *self.link.lock().unwrap_or_else(PoisonError::into_inner);
        link.last_request += 1;
        let length = (body.len() + tail.len()) as u32;
        let request = RequestHeader::new(opcode, RequestFlags::empty(), length, link.last_request);
        let mut response = vec![0; size_of::<ResponseHeader>() + answer.len()];
        let used = link.transport.exchange(&[request.as_bytes(), body, tail], &mut response)?;

        let header = response.get(..used).and_then(|frame| ResponseHeader::read_from_prefix(frame).ok());
        match header.filter(|(header, _)| header.request_id == request.request_id) {
            Some((header, _)) if header.status.get() != 0 => {
                Err(Error::refusal(opcode, StatusCode(header.status.get())))
            }
            Some((_, payload)) if payload.len() == answer.len() => {
                answer.copy_from_slice(payload);
                Ok(())
            }
            _ => Err(Error::new(format!("the device gave no valid response to {opcode:?}"))),
        }
    }
}
