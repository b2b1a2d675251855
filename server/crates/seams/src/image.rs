//! Image files on their way into the log.

use std::path::Path;

use belay_kernel::View;
use belay_protocol::Image;
use imagesize::ImageType;

use crate::{FileSystem, FsError, FsResult, MAX_FILE, Store};

/// As base64 this is 5 MB, which the strictest provider takes.
const MAX_BYTES: usize = 3_750_000;
const MAX_SIDE: usize = 8000;

/// Stores the image at a resolved path. `None` means that the file is no image, by name or content.
pub async fn keep_image(view: &View, path: &Path) -> FsResult<Option<Image>> {
    let named = path.extension().is_some_and(|extension| {
        let known = ["png", "jpg", "jpeg", "gif", "webp"];
        known.iter().any(|it| extension.eq_ignore_ascii_case(it))
    });
    if !named {
        return Ok(None);
    }
    let failed =
        |why: &dyn std::fmt::Display| FsError::Failed(format!("{}: {why}", path.display()));
    let fs = view.get::<dyn FileSystem>().map_err(|why| failed(&why))?;
    let bytes = fs.read(path, MAX_FILE).await?;
    let bytes = bytes.ok_or_else(|| FsError::NotFound(path.into()))?;
    store_image(view, &bytes).map_err(|why| failed(&why))
}

/// `None` means that the bytes are no image.
pub fn store_image(view: &View, bytes: &[u8]) -> Result<Option<Image>, String> {
    let media_type = match imagesize::image_type(bytes) {
        Ok(ImageType::Png) => "image/png",
        Ok(ImageType::Jpeg) => "image/jpeg",
        Ok(ImageType::Gif) => "image/gif",
        Ok(ImageType::Webp) => "image/webp",
        _ => return Ok(None),
    };
    let size = imagesize::blob_size(bytes).map_err(|_| "the image is damaged")?;
    if bytes.len() > MAX_BYTES || size.width.max(size.height) > MAX_SIDE {
        return Err("an image may have 3.75 MB and 8000 pixels a side; make a smaller copy".into());
    }
    let store = view.get::<dyn Store>().map_err(|why| why.to_string())?;
    Ok(Some(Image {
        hash: store.put_blob(bytes).map_err(|why| why.to_string())?,
        media_type: media_type.into(),
        width: size.width as u32,
        height: size.height as u32,
    }))
}
