; An L3 cavity in a silicon membrane: three missing holes in a triangular lattice. See docs/cavity.md.
; The dimensions are the usual ones: a thickness of 0.6 and a hole radius of 0.29 periods.

(define-param shift 0)      ; outward displacement of the two end holes
(define-param columns 8)    ; the supercell's length in periods; even
(define-param rows 6)       ; its width in rows of holes; even
(define-param size-z 2.5)   ; its height, including the air

(define row-spacing (sqrt 0.75))
(define (make-hole x y)
  (make cylinder (center x y 0) (radius 0.29) (height infinity) (material air)))
(define (make-holes x row)
  (cond ((not (zero? row)) (list (make-hole (if (odd? row) (+ x 0.5) x) (* row row-spacing))))
        ((< (abs x) 2) '())
        ((= (abs x) 2) (list (make-hole (* x (+ 1 (/ shift 2))) 0)))
        (else (list (make-hole x 0)))))
(define (list-indices count) (arith-sequence (/ count -2) 1 count))
(define (make-row row) (apply append (map (lambda (x) (make-holes x row)) (list-indices columns))))

(set! geometry-lattice (make lattice (size columns (* rows row-spacing) size-z)))
(set! geometry
  (cons (make block (center 0) (size infinity infinity 0.6) (material (make dielectric (index 3.4))))
        (apply append (map make-row (list-indices rows)))))

(set-param! resolution 8)
(set-param! num-bands 36)
(set-param! tolerance 1e-5)
(set! k-points (list (vector3 0.25 0 0)))
(set! deterministic? true)
(run-yodd-zeven output-dpwr output-efield)
