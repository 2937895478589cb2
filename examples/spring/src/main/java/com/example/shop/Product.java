package com.example.shop;

import java.io.Serializable;

record Product(long id, String name) implements Serializable { }
