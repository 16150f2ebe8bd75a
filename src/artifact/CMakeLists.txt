tosavk_layer(artifact tosavk_tosa)
