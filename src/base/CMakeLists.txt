tosavk_layer(base fmt::fmt)
