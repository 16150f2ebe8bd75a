tosavk_test(base tosavk_base)
