tosavk_layer(compiler tosavk_base)
