//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use argh::{FromArgValue, FromArgs};

#[derive(Clone, Copy, PartialEq)]
pub enum Sandbox {
    Required,
    BestEffort,
    Off,
}

impl FromArgValue for Sandbox {
    fn from_arg_value(text: &str) -> Result<Self, String> {
        match text {
            "required" => Ok(Self::Required),
            "best-effort" => Ok(Self::BestEffort),
            "off" => Ok(Self::Off),
            _ => Err("not required, best-effort or off".into()),
        }
    }
}

/// Gives one virtual machine a GPU, as a virtio-accel device over vhost-user. It ends when the machine does.
#[derive(Clone, FromArgs)]
#[argh(example = "{command_name} --socket /run/tosavk/web/socket --memory 8G")]
pub struct Flags {
    /// the socket to make, which must not exist
    #[argh(option)]
    pub socket: PathBuf,
    /// its permissions, in octal (600)
    #[argh(option, default = "0o600", from_str_fn(mode))]
    pub socket_mode: u32,
    /// auto, gpu, software, an index or part of a name (auto, which takes no software driver)
    #[argh(option)]
    pub device: Option<String>,
    /// let auto take a software driver when there is no GPU
    #[argh(switch)]
    pub allow_software: bool,
    /// features to leave unused, such as addresses
    #[argh(option)]
    pub without: Option<String>,
    /// the guest's buffers and programs together, in bytes, or with K, M, G or T (2G)
    #[argh(option, default = "2 << 30", from_str_fn(bytes))]
    pub memory: u64,
    /// the seconds of device time that one run may take (10)
    #[argh(option, default = "Duration::from_secs(10)", from_str_fn(seconds))]
    pub run_time: Duration,
    /// the seconds that one load may take (55)
    // virtio-accel's Linux driver resets the device if an answer takes 60.
    #[argh(option, default = "Duration::from_secs(55)", from_str_fn(seconds))]
    pub load_time: Duration,
    /// the host memory by which loads may grow the daemon, in all (2G)
    #[argh(option, default = "2 << 30", from_str_fn(bytes))]
    pub host_memory: u64,
    /// keep compiled kernels in this folder, which no other guest should share
    #[argh(option)]
    pub cache: Option<PathBuf>,
    /// keep this file current with metrics in Prometheus's text format
    #[argh(option)]
    pub metrics: Option<PathBuf>,
    /// required, best-effort to go on without what the kernel lacks, or off (required)
    #[argh(option, default = "Sandbox::Required")]
    pub sandbox: Sandbox,
}

fn mode(text: &str) -> Result<u32, String> {
    u32::from_str_radix(text, 8)
        .ok()
        .filter(|&mode| mode <= 0o777)
        .ok_or("not an octal mode such as 660".into())
}

fn bytes(text: &str) -> Result<u64, String> {
    let digits = text.trim_end_matches(|letter: char| letter.is_ascii_alphabetic());
    let unit = text[digits.len()..].to_ascii_uppercase();
    let power = ["", "K", "M", "G", "T"].iter().position(|&name| unit.trim_end_matches("IB") == name);
    let size = power.and_then(|power| digits.parse::<u64>().ok()?.checked_mul(1 << (10 * power)));
    size.filter(|&size| size != 0).ok_or("not a positive size such as 512M or 8G".into())
}

fn seconds(text: &str) -> Result<Duration, String> {
    let time = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.filter(|time| !time.is_zero()).ok_or("not a positive number of seconds".into())
}
