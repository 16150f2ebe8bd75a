//! Labels the demo's ten digits as a virtual machine would: virtio-accel's guest client, its split queue, its
//! device engine, and then tosavk.

mod guest;
mod host;

use virtio_accel_tosa::{ExtensionSet, Level, ProfileSet, Target, Version};

const MODEL: &[u8] = include_bytes!("../../../examples/demo/model.tosa");
const IMAGES: &[u8] = include_bytes!("../../../examples/demo/images.npy");

fn main() -> guest::Result<()> {
    let mut options = tosavk::Options::default();
    options.allow_software = true;
    let mut guest = guest::Guest::new(host::Device::new(options)?)?;

    let target =
        Target::new(Version::TOSA_1_0, ProfileSet::FLOATING_POINT, Level::Level8K, ExtensionSet::NONE);
    let output = guest.run(MODEL, target, &[guest::npy_data(IMAGES)], size_of::<[[f32; 10]; 10]>())?;
    let output = Vec::from_iter(output.chunks(4).map(|bytes| f32::from_le_bytes(bytes.try_into().unwrap())));
    for scores in output.chunks(10) {
        let (label, score) = scores.iter().enumerate().max_by(|a, b| a.1.total_cmp(b.1)).unwrap();
        println!("{label} ({:.1}%)", score * 100.0);
    }
    Ok(())
}
