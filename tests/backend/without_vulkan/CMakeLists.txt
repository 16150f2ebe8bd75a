tosavk_test(backend tosavk_backend)
